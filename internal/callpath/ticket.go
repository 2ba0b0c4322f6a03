package callpath

import (
	"context"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/record"
)

// Terms are what a fan-out or a chain asks of a call. They hold for every wrapped
// engine that the call reaches. The zero value is a plain call.
type Terms struct {
	// WaitUntil is the latest turn at a declared rate that the call may wait for.
	// If it is zero, only the deadline limits the wait. If it has passed, the call
	// takes a turn that is free now, and is otherwise refused.
	WaitUntil time.Time

	// GiveUp is closed once nobody wants the call to start. A call that is still
	// waiting for its turn is then refused, and one that has started runs on.
	GiveUp <-chan struct{}

	// Backup marks a query that an earlier engine of a chain could not answer well
	// or in time. Such queries are harder than most.
	Backup bool
}

// A Ticket is the context that a fan-out or a chain gives to one call. It also holds
// the state that the search shares with Wrap, and is safe for concurrent use once it
// has been issued. The methods that Wrap calls take a nil Ticket for a plain call.
type Ticket struct {
	context.Context
	terms Terms

	Queues bool    // the call may wait for a turn, so its time at the gates is measured
	Outer  *Ticket // of the call that the search itself is part of, or nil
	Caller *Call   // what the call's reports and HTTP requests are shown to, or nil

	// Stream, if not nil, has the deadline that the engine is told. A gRPC server
	// would end a winning stream at the call's own, and [net/http.Client] would drop
	// a later timeout.
	Stream context.Context

	hold record.Hold

	mu            sync.Mutex
	atGates       int           // how many inner calls are at a gate
	since, queued time.Duration // when the first of those got there, and the time at gates before
	deferred      func()
	closed        bool
}

// Issue makes t a child of ctx, and returns it.
func (t *Ticket) Issue(ctx context.Context, terms Terms) context.Context {
	use()
	t.Context, t.terms = ctx, terms
	return t
}

// Value implements [context.Context].
func (t *Ticket) Value(k any) any {
	if k == (key{}) {
		return t
	}
	return t.Context.Value(k)
}

// Deadline implements [context.Context].
func (t *Ticket) Deadline() (time.Time, bool) {
	if t.Stream != nil {
		return t.Stream.Deadline()
	}
	return t.Context.Deadline()
}

// Terms returns what is asked of the call.
func (t *Ticket) Terms() Terms {
	if t == nil {
		return Terms{}
	}
	return t.terms
}

// Hold returns the call's hold, which Wrap releases as the call reaches it.
func (t *Ticket) Hold() *record.Hold {
	if t == nil {
		return nil
	}
	return &t.hold
}

var epoch = time.Now()

// Now returns the time since the process started. It reads the monotonic clock
// alone, where [time.Now] reads two clocks.
func Now() time.Duration { return time.Since(epoch) }

// EnterGate notes that the call has reached a gate, so that its wait is not taken
// for the engine's latency. It returns ctx with the deadline that a stream is not told.
func (t *Ticket) EnterGate(ctx context.Context) context.Context {
	if t == nil {
		return ctx
	}
	if t.Queues {
		t.countGates(1, Now())
	}
	if deadline, _ := t.Context.Deadline(); t.Stream != nil && !passed(deadline) {
		return endingBy{ctx, deadline}
	}
	return ctx
}

// LeaveGate notes that the gate has admitted or refused the call, at a time given by [Now].
func (t *Ticket) LeaveGate(now time.Duration) { t.countGates(-1, now) }

func (t *Ticket) countGates(delta int, now time.Duration) {
	for ; t != nil && t.Queues; t = t.Outer {
		t.mu.Lock()
		if t.atGates == 0 {
			t.since = now
		}
		if t.atGates += delta; t.atGates == 0 {
			t.queued += now - t.since
		}
		t.mu.Unlock()
	}
}

// Queued returns the call's time at gates so far, and whether it is at one now.
func (t *Ticket) Queued() (total time.Duration, waiting bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.atGates > 0 {
		return t.queued + Now() - t.since, true
	}
	return t.queued, false
}

// endingBy is a context that states a sooner deadline, which its parent enforces.
type endingBy struct {
	context.Context
	deadline time.Time
}

func (c endingBy) Deadline() (time.Time, bool) {
	if own, ok := c.Context.Deadline(); ok && own.Before(c.deadline) {
		return own, true
	}
	return c.deadline, true
}

// Defer calls f when the search is done with the call, which may be now.
//
// Wrap defers two things. A refusal is counted only then, since the search may yet
// ask again and queue. And only a call that still runs then is watched for the end
// of its context, which spares every healthy call that cost.
func (t *Ticket) Defer(f func()) {
	if t == nil || !t.keep(f) {
		f()
	}
}

func (t *Ticket) keep(f func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch earlier := t.deferred; {
	case t.closed:
		return false
	case earlier == nil:
		t.deferred = f
	default:
		t.deferred = func() { earlier(); f() }
	}
	return true
}

// Close says that the search is done with the call, and runs what was deferred.
func (t *Ticket) Close() {
	if deferred := t.Void(); deferred != nil {
		deferred()
	}
}

// Void closes t without running what was deferred, which it returns.
func (t *Ticket) Void() (deferred func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	deferred, t.deferred, t.closed = t.deferred, nil, true
	return deferred
}
