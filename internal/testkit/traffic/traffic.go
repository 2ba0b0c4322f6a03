// Package traffic sends seeded load through a fleet of replicas to mock engines,
// for the gate's tests and benchmarks. It runs in real time, or in the virtual
// time of testing/synctest.
package traffic

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// A Search is one call to an engine, or to what stands in front of it.
type Search func(context.Context) error

// A Load is calls that arrive at random, each at a random replica, whatever has
// become of the earlier ones.
type Load struct {
	PerSecond float64
	For       time.Duration
	Deadline  time.Duration // zero for none
	Seed      uint64
}

// A Call is what one caller saw.
type Call struct {
	At, Took time.Duration // At is from the start of the load
	Replica  int
	Err      error
}

// numberKey is the context's key for the place of a call in its load.
type numberKey struct{}

// Run sends the load, and returns the calls in order once all have ended.
func (l Load) Run(replicas []Search) Calls {
	random := rand.New(rand.NewPCG(l.Seed, 1))
	var calls Calls
	for at := time.Duration(0); at < l.For; at += time.Duration(random.ExpFloat64() / l.PerSecond * float64(time.Second)) {
		calls = append(calls, Call{At: at, Replica: random.IntN(len(replicas))})
	}
	var callers sync.WaitGroup
	start := time.Now()
	for i := range calls {
		call := &calls[i]
		time.Sleep(call.At - time.Since(start))
		callers.Go(func() {
			ctx, began := context.WithValue(context.Background(), numberKey{}, uint64(i)), time.Now()
			if l.Deadline > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, l.Deadline)
				defer cancel()
			}
			call.Err = replicas[call.Replica](ctx)
			call.Took = time.Since(began)
		})
	}
	callers.Wait()
	return calls
}

// Calls are in the order in which they began.
type Calls []Call

// Count returns how many calls ended with an error that is.
func (calls Calls) Count(is func(error) bool) (n int) {
	for _, c := range calls {
		if is(c.Err) {
			n++
		}
	}
	return n
}

// Answered returns how many calls were answered in a span of time.
func (calls Calls) Answered(from, to time.Duration) (n int) {
	for _, c := range calls {
		if end := c.At + c.Took; c.Err == nil && end >= from && end < to {
			n++
		}
	}
	return n
}

// Last returns when the last call began whose error is, or zero if there was none.
func (calls Calls) Last(is func(error) bool) (at time.Duration) {
	for _, c := range calls {
		if is(c.Err) {
			at = c.At
		}
	}
	return at
}
