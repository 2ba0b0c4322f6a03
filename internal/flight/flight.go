// Package flight runs the calls of one search to several engines, for packages
// fanout and fallback, and knows how long each engine takes.
//
// A search may stop waiting for a call, but never cancels it. The call runs on to
// its deadline, and is counted as what it truly was. Only the caller's own
// cancellation, before the search has returned, ends a call early.
package flight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/record"
)

// A Flight is one search's calls. Only that search's goroutine may use it, and must
// end it with [Flight.Leave].
type Flight[Q, R any] struct {
	caller context.Context
	query  Q
	terms  callpath.Terms // of the call that this search is part of
	record *record.Record // of any of its engines; nil until one is known

	calls    []*Call[R] // in order of start, and so of deadline
	oldest   int        // all calls before this one are done
	pending  int
	sent     int // calls that are running or have reached an engine
	returned chan *Call[R] // has the calls as they return, and nil when the timer fires
	giveUp   chan struct{} // nil until a call may wait for a turn
	timer    *time.Timer
	alarm    time.Time // when timer fires, or last fired
}

// New returns a flight that expects about so many calls at once. terms are those
// on which the search itself was called.
func New[Q, R any](ctx context.Context, query Q, terms callpath.Terms, calls int) Flight[Q, R] {
	return Flight[Q, R]{
		caller: ctx, query: query, terms: terms,
		calls: make([]*Call[R], 0, calls), returned: make(chan *Call[R], calls),
	}
}

// A Plan is how to make one call.
type Plan struct {
	Start    time.Time     // now
	Timeout  time.Duration // from Start; the caller's deadline may come sooner
	MaxQueue time.Duration // the longest wait for a turn at a declared rate
	Backup   bool          // see [callpath.Terms]
	Shared   bool          // the call's context may be that of the call before it
}

// Deadline returns when a call on this plan would be ended.
func (f *Flight[Q, R]) Deadline(p Plan) time.Time {
	deadline := p.Start.Add(p.Timeout)
	if limit, ok := f.caller.Deadline(); ok && limit.Before(deadline) {
		return limit
	}
	return deadline
}

// lastTurn returns the latest turn that a call to e may wait for. It leaves the engine
// its usual time, or a quarter of all the time if that is unknown, so that our own
// queue does not cause a timeout.
func (f *Flight[Q, R]) lastTurn(e *Engine[Q, R], p Plan) time.Time {
	available := f.Deadline(p).Sub(p.Start)
	needed := e.Pace().Usual
	if needed == 0 {
		needed = available / 4
	}
	turn := p.Start.Add(min(p.MaxQueue, available-needed))
	if outer := f.terms.WaitUntil; !outer.IsZero() && outer.Before(turn) {
		return outer
	}
	return turn
}

// CouldQueue reports whether c was refused only for want of a turn, which a new call
// to e on this plan could wait for.
func (f *Flight[Q, R]) CouldQueue(e *Engine[Q, R], c *Call[R], p Plan) bool {
	refusal, last := c.Refusal(), f.lastTurn(e, p)
	return refusal != nil && refusal.Cause == engine.CauseRate && last.After(p.Start) && !refusal.Until.After(last) && f.caller.Err() == nil
}

// Start calls e in a new goroutine. If the caller's context has ended, nothing is
// sent, and [Flight.Next] reports the call as ended with it.
func (f *Flight[Q, R]) Start(index int, e *Engine[Q, R], p Plan) *Call[R] {
	c := &Call[R]{Index: index, history: &e.history, answers: e.answers.Load(), start: p.Start}
	if n := len(f.calls); p.Shared && n > 0 {
		c.scope = f.calls[n-1].scope
	} else {
		c.scope = newScope(f.caller, f.Deadline(p))
	}
	f.calls = append(f.calls, c)
	f.pending++
	f.sent++
	if f.caller.Err() != nil {
		c.missed = true // which is no news of the engine
		return c
	}

	c.terms = callpath.Terms{WaitUntil: p.Start, GiveUp: f.terms.GiveUp, Deferred: &c.deferred, Backup: p.Backup || f.terms.Backup}
	if p.MaxQueue > 0 {
		if c.terms.GiveUp == nil { // or else an outer search decides
			if f.giveUp == nil {
				f.giveUp = make(chan struct{})
			}
			c.terms.GiveUp = f.giveUp
		}
		c.queued.Outer = f.terms.Queued
		c.terms.WaitUntil, c.terms.Queued = f.lastTurn(e, p), &c.queued
	}
	ctx := c.scope.ctx
	if !e.plainAnswer {
		c.lease = &lease{ctx, ctx}
		if e.streams {
			c.lease.limit, c.terms.EndsAt = f.caller, c.scope.deadline
		}
		ctx = c.lease
	}
	f.record = cmp.Or(f.record, e.Record())
	query, first, returned := f.query, len(f.calls) == 1, f.returned
	go func() {
		growStack()
		e.run(ctx, c, query, first, returned)
	}()
	return c
}

// Watch ends c's context on time although the search is not in [Flight.Next], until
// stop is called. A search needs that while it reads an answer that may be a stream.
func (f *Flight[Q, R]) Watch(c *Call[R]) (stop func()) {
	if c.lease == nil {
		return func() {}
	}
	timer := time.AfterFunc(time.Until(c.scope.deadline), c.scope.expire)
	unlink := context.AfterFunc(f.caller, c.scope.endWithCaller)
	return func() { timer.Stop(); unlink() }
}

// Pending returns how many calls are not yet done.
func (f *Flight[Q, R]) Pending() int { return f.pending }

// Sent reports whether any call has used the query, or may yet.
func (f *Flight[Q, R]) Sent() bool { return f.sent > 0 }

// Arrived returns a call that has returned, and is now done, or nil if there is none.
func (f *Flight[Q, R]) Arrived() *Call[R] {
	for len(f.returned) > 0 {
		if c := <-f.returned; c != nil {
			return f.done(c)
		}
	}
	return nil
}

// Next waits for a call to be done, and returns it. A call is done when it returns,
// when its deadline passes, or when the caller's context ends. Next returns nil
// if none is pending, or at the given time unless that is zero.
func (f *Flight[Q, R]) Next(until time.Time) *Call[R] {
	for f.pending > 0 {
		if c := f.Arrived(); c != nil { // an answer that has arrived is never late
			return c
		}
		for f.calls[f.oldest].Done {
			f.oldest++
		}
		oldest := f.calls[f.oldest]
		wake, expires := oldest.scope.deadline, true
		if !until.IsZero() && until.Before(wake) {
			wake, expires = until, false
		}
		switch wait := time.Until(wake); {
		case f.caller.Err() != nil:
			oldest.scope.endWithCaller()
		case wait > 0:
			f.setAlarm(wake, wait)
			select {
			case c := <-f.returned:
				if c != nil {
					return f.done(c)
				}
			case <-f.caller.Done():
			}
			continue
		case expires:
			oldest.scope.expire()
		default:
			return nil
		}
		v, _ := callpath.VerdictOfContext(oldest.scope.ctx)
		return f.abandon(oldest, v, whyEnded(oldest.scope.ctx))
	}
	return nil
}

// setAlarm has the timer fire no later than wake. Waking early costs less than
// resetting the timer for each of many calls.
func (f *Flight[Q, R]) setAlarm(wake time.Time, wait time.Duration) {
	switch {
	case f.timer == nil:
		returned := f.returned
		f.timer = time.AfterFunc(wait, func() {
			select {
			case returned <- nil:
			default: // the channel is full, so the search will wake anyway
			}
		})
	case wake.Before(f.alarm) || wake.Sub(f.alarm) >= wait: // the latter if it has fired
		f.timer.Reset(wait)
	default:
		return
	}
	f.alarm = wake
}

func whyEnded(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// abandon stops waiting for c, which may ignore its context, and returns it. If c has
// just returned, abandon returns the next call to arrive instead.
func (f *Flight[Q, R]) abandon(c *Call[R], v engine.Verdict, err error) *Call[R] {
	for !c.claimed.CompareAndSwap(false, true) {
		if next := <-f.returned; next != nil {
			return f.done(next)
		}
	}
	c.deferred.Hold().Take(f.record) // a process that is closing waits for the call
	c.Report.Verdict, c.Err = v, err
	c.deferred.Run()
	return f.done(c)
}

func (f *Flight[Q, R]) done(c *Call[R]) *Call[R] {
	c.Done, f.record = true, cmp.Or(f.record, c.Report.Record)
	f.pending--
	switch v := c.Report.Verdict; {
	case c.Report.Refused:
		f.sent--
	case v.Status == engine.StatusTimeout && !c.Late() && time.Since(c.start) > c.history.Pace().Usual:
		c.Missed() // a sooner timeout shows only that the caller was in a hurry
	case v.Status == engine.StatusCanceled && f.caller.Err() != nil:
		c.Err = whyEnded(f.caller) // the same whether or not the engine noticed first
	}
	return c
}

// Leave ends the search, after which every call is done. Those still running run on,
// and end in [engine.ErrLate] here; those still waiting for a turn are refused. The
// context of keep, which may be nil, lasts as long as the caller's if its answer
// could be a stream.
func (f *Flight[Q, R]) Leave(keep *Call[R]) {
	if f.timer != nil {
		f.timer.Stop()
	}
	if f.pending > 0 { // a call whose time is up has timed out, and is not late
		for c := f.Next(time.Now()); c != nil; {
			c = f.Next(time.Now())
		}
	}
	for _, c := range f.calls[f.oldest:] {
		for !c.Done {
			c.scope.runOn()
			f.abandon(c, engine.Verdict{Status: engine.StatusTimeout, Reason: engine.ReasonLate}, engine.ErrLate)
		}
		if _, waiting := c.queued.Read(); waiting && c.Late() {
			c.Report, c.Err = callpath.Refusal(), &engine.RefusedError{Cause: engine.CauseRate}
		}
	}
	if f.giveUp != nil {
		close(f.giveUp)
	}
	for _, c := range f.calls {
		if c.Report.Refused {
			f.terms.Deferred.Add(c.deferred.Run) // an outer search too may ask again
		} else {
			c.deferred.Run()
		}
		switch {
		case c == keep && c.lease != nil:
			c.scope.follow(c.lease)
		case !c.scope.runsOn:
			c.scope.cancel(nil)
		}
	}
	f.calls, f.oldest, f.giveUp = nil, 0, nil // so that a deferred Leave does nothing more
}
