package fanout

import (
	"context"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/flight"
)

// coldQueue is how long a call may wait for its turn before any engine has answered.
const coldQueue = time.Second

// An asker is the part of a group that knows the engines' answer type.
type asker[Q, R, T any] struct {
	*roster
	engines []*flight.Engine[Q, R] // one for each member
	items   func(R) []T
}

// A round is one search's wait for its engines.
type round[Q, R, T any] struct {
	*asker[Q, R, T]
	flight flight.Flight[Q, R]
	plan   flight.Plan

	asked   []*member
	calls   []*flight.Call[R] // the latest to each of asked
	lists   []list[T]         // likewise
	hasHits bool
}

// ask calls the members at once, and returns a list for each.
func (a *asker[Q, R, T]) ask(ctx context.Context, q Q, asked []*member) ([]list[T], error) {
	if len(asked) > 1 && a.engines[0].OneShot(q) {
		return nil, errOneShot
	}
	terms, _ := callpath.Inherited(ctx)
	r := round[Q, R, T]{
		asker: a, flight: flight.New[Q, R](ctx, q, terms, len(asked)),
		asked: asked, calls: make([]*flight.Call[R], len(asked)), lists: make([]list[T], len(asked)),
	}
	defer r.flight.Leave(nil) // in case items panics
	r.plan = flight.Plan{Start: time.Now(), Timeout: a.timeout, MaxQueue: r.maxQueue(), Shared: true}
	for i, m := range asked {
		r.calls[i] = r.flight.Start(i, a.engines[m.index], r.plan)
	}

	r.waitForEach()
	if !r.hasHits {
		r.queue()
		for !r.hasHits && r.flight.Pending() > 0 {
			r.receiveFrom(r.flight.Next(time.Time{}))
		}
		r.waitForEach()
	}

	r.flight.Leave(nil)
	for _, c := range r.calls {
		if r.lists[c.Index].voter == nil { // it is late, or arrived just now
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
	for _, c := range r.calls {
		for !c.Done {
			now := time.Now()
			left, elapsed := r.due(c).Sub(now), now.Sub(r.plan.Start)
			if left <= 0 {
				c.Missed()
			}
			// Look again before the call is due, since other searches may find meanwhile
			// that the engine has stalled.
			wait := min(left, r.softTimeout-elapsed, max(elapsed/8, flight.Floor))
			if wait <= 0 {
				break
			}
			r.receiveFrom(r.flight.Next(now.Add(wait)))
		}
	}
}

// due returns when a call is no longer worth waiting for.
func (r *round[Q, R, T]) due(c *flight.Call[R]) time.Time {
	switch pace := r.engines[r.asked[c.Index].index].Pace(); {
	case r.requireAll, pace.Longest == 0 && !pace.Stalled: // a new engine may be a slow one
		return c.Due(r.timeout, 0)
	case pace.Stalled:
		return c.Due(max(pace.Usual, min(r.minWait, r.timeout)), 0)
	default:
		return c.Due(max(pace.Longest, min(r.minWait, r.timeout), flight.Floor), r.plan.MaxQueue)
	}
}

// queue calls again each engine whose turn was too far off, since a search that has
// no hits would otherwise return empty-handed.
func (r *round[Q, R, T]) queue() {
	plan := r.plan
	plan.Start = time.Now()
	plan.Timeout -= plan.Start.Sub(r.plan.Start)
	plan.MaxQueue = plan.Timeout
	for i, c := range r.calls {
		if e := r.engines[r.asked[i].index]; r.plan.MaxQueue < r.timeout && c.Done && r.flight.CouldQueue(e, c, plan) {
			c.Retract()
			r.calls[i], r.lists[i] = r.flight.Start(i, e, plan), list[T]{}
		}
	}
}

// receiveFrom receives c, unless it is nil, and then the calls that have arrived since.
// Reading an answer can take a while, which must not make the others late.
func (r *round[Q, R, T]) receiveFrom(c *flight.Call[R]) {
	for ; c != nil; c = r.flight.Arrived() {
		r.receive(c)
	}
}

func (r *round[Q, R, T]) receive(c *flight.Call[R]) {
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
	defer r.flight.Watch(c)()
	l.items, l.partial = r.items(c.Result), c.Report.Outcome.Partial
	if response, ok := any(&c.Result).(*engine.Response); ok && response.Partial { // it may not be wrapped
		l.partial = true
	}
	r.hasHits = r.hasHits || len(l.items) > 0
}
