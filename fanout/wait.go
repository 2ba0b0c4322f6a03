package fanout

import (
	"context"
	"fmt"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/flight"
	"github.com/otelsearch/otelsearch/internal/resend"
)

// coldQueue is how long a call may wait for its turn before any engine has answered.
const coldQueue = time.Second

// A round is one search's wait for its engines.
type round[Q, R, T any] struct {
	*roster
	engines []*flight.Engine[Q, R] // one for each member
	items   func(R) []T
	asked   []*member

	flight  flight.Flight[Q, R]
	plan    flight.Plan
	lists   []list[T] // one for each of asked
	hasHits bool
}

// run calls the engines at once, and returns a list for each.
func (r *round[Q, R, T]) run(ctx context.Context, q Q) ([]list[T], error) {
	if len(r.asked) > 1 && r.engines[0].OneShot(q) {
		return nil, fmt.Errorf("fanout: %w", resend.ErrOneShot)
	}
	r.flight, r.lists = flight.AtOnce[Q, R](ctx, q, len(r.asked)), make([]list[T], len(r.asked))
	defer r.flight.Close()
	r.plan = flight.Plan{Start: time.Now(), Timeout: r.timeout, MaxQueue: r.maxQueue()}
	for i, m := range r.asked {
		r.flight.Start(i, r.engines[m.index], r.plan)
	}

	r.waitForEach()
	if !r.hasHits {
		r.queue()
		for !r.hasHits && r.flight.Pending() > 0 {
			r.receiveNext(time.Now(), flight.Forever)
		}
		r.waitForEach()
	}

	r.flight.Stop()
	for _, c := range r.flight.Calls {
		if c.Straggler {
			r.receive(c)
		}
	}
	return r.lists, nil
}

// maxQueue returns how long a call may wait for its turn at a rate: as long as the
// search would usually wait anyway, for the slowest of its engines.
func (r *round[Q, R, T]) maxQueue() time.Duration {
	if r.requireAll || len(r.asked) == 1 {
		return r.timeout
	}
	var slowest time.Duration
	for _, m := range r.asked {
		slowest = max(slowest, r.engines[m.index].Pace().Usual)
	}
	if slowest == 0 {
		slowest = coldQueue
	}
	return min(max(slowest, r.minWait, flight.Floor), r.softTimeout, r.timeout)
}

// waitForEach returns once every call is done or overdue, or at the soft timeout.
func (r *round[Q, R, T]) waitForEach() {
	for _, c := range r.flight.Calls {
		for !c.Done {
			now := time.Now()
			left, elapsed := r.left(c, now), now.Sub(r.plan.Start)
			if left <= 0 {
				c.Missed()
			}
			// Look again before the call is due, since other searches may find meanwhile
			// that the engine has stalled.
			wait := min(left, r.softTimeout-elapsed, max(elapsed/8, flight.Floor))
			if wait <= 0 {
				break
			}
			r.receiveNext(now, wait)
		}
	}
}

// left returns how much longer a call is worth waiting for.
func (r *round[Q, R, T]) left(c *flight.Call[Q, R], now time.Time) time.Duration {
	switch pace, least := c.Engine.Pace(), min(r.minWait, r.timeout); {
	case r.requireAll, pace.Longest == 0 && !pace.Stalled: // a new engine may be a slow one
		return c.Left(now, r.timeout, 0)
	case pace.Stalled:
		return c.Left(now, max(pace.Usual, least), 0)
	default:
		return c.Left(now, max(pace.Longest, least, flight.Floor), r.plan.MaxQueue)
	}
}

// queue calls again each engine whose turn was too far off, since a search that has
// no hits would otherwise return empty-handed.
func (r *round[Q, R, T]) queue() {
	now := time.Now()
	plan := flight.Plan{Start: now, Timeout: r.timeout - now.Sub(r.plan.Start), MaxQueue: r.timeout}
	for i, c := range r.flight.Calls {
		if r.flight.CouldQueue(c, plan) {
			r.lists[i] = list[T]{}
			r.flight.Start(i, c.Engine, plan)
		}
	}
}

// receiveNext waits for a call, and receives it and then those that have arrived since.
// Reading an answer can take a while, which must not make the others late.
func (r *round[Q, R, T]) receiveNext(now time.Time, wait time.Duration) {
	for c := r.flight.Next(now, wait); c != nil; c = r.flight.Arrived() {
		r.receive(c)
	}
}

func (r *round[Q, R, T]) receive(c *flight.Call[Q, R]) {
	m, l := r.asked[c.Index], &r.lists[c.Index]
	if l.voter = m; c.Report.Chained && c.Report.Record != nil {
		l.voter = r.inChain(c.Report.Record)
	}
	r.follow(l.voter, c.Report.Record)
	if c.Err != nil {
		v := c.Report.Verdict
		l.missing = &Missing{Engine: m.name, Status: v.Status, Reason: v.Reason, Refusal: c.Refusal(), Err: c.Err}
		c.Discard()
		return
	}
	defer c.Watch()()
	l.items, l.partial = r.items(c.Result), c.Report.Outcome.Partial
	if response, ok := any(&c.Result).(*engine.Response); ok && response.Partial { // it may not be wrapped
		l.partial = true
	}
	r.hasHits = r.hasHits || len(l.items) > 0
}
