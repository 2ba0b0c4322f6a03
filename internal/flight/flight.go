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
	"math"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/record"
)

// Forever is a wait that only a call's end cuts short.
const Forever time.Duration = math.MaxInt64

// timerFired wakes a search without a call.
const timerFired = -1

// A Flight is one search's calls. Only that search's goroutine may use it, and must
// defer [Flight.Close].
type Flight[Q, R any] struct {
	Calls []*Call[Q, R] // the latest to each engine that has been asked

	caller context.Context
	query  Q
	fanOut bool
	outer  *callpath.Call   // of the call that this search is part of, or nil
	ticket *callpath.Ticket // likewise
	record *record.Record   // of any of its engines; nil until one is known

	first    int // all calls before this one are done
	pending  int
	sent     int           // calls that are running or have reached an engine
	returned chan int      // has the index of each call that returns, and timerFired
	giveUp   chan struct{} // nil until a call may wait for a turn
	timer    *time.Timer
	alarm    time.Time // when timer fires, or last fired
}

// InTurn returns a chain's flight, in which each call has a deadline of its own.
// Whatever encloses the chain sees nothing of those calls but [Flight.Report].
func InTurn[Q, R any](ctx context.Context, query Q) Flight[Q, R] {
	outer, ticket := callpath.From(ctx)
	return Flight[Q, R]{caller: ctx, query: query, outer: outer, ticket: ticket, returned: make(chan int, 1)}
}

// AtOnce returns a fan-out's flight to so many engines. Its calls share the first
// one's deadline.
func AtOnce[Q, R any](ctx context.Context, query Q, engines int) Flight[Q, R] {
	outer, ticket := callpath.From(ctx)
	return Flight[Q, R]{
		caller: ctx, query: query, outer: outer, ticket: ticket, fanOut: true,
		Calls: make([]*Call[Q, R], 0, engines), returned: make(chan int, engines),
	}
}

// A Plan is how to make one call.
type Plan struct {
	Start    time.Time     // now
	Timeout  time.Duration // from Start; the caller's deadline may come sooner
	MaxQueue time.Duration // the longest wait for a turn at a declared rate
	Backup   bool          // see [callpath.Terms]
}

// deadline returns when a call on this plan would be ended.
func (f *Flight[Q, R]) deadline(p Plan) time.Time {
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
	available := f.deadline(p).Sub(p.Start)
	needed := cmp.Or(e.Pace().Usual, available/4)
	turn := p.Start.Add(min(p.MaxQueue, available-needed))
	if outer := f.ticket.Terms().WaitUntil; !outer.IsZero() && outer.Before(turn) {
		return outer
	}
	return turn
}

// CouldQueue reports whether c was refused only for want of a turn, which a new call
// on this more patient plan could wait for.
func (f *Flight[Q, R]) CouldQueue(c *Call[Q, R], p Plan) bool {
	if !c.Done || !c.Report.Refused || p.MaxQueue <= c.maxQueue || f.caller.Err() != nil {
		return false
	}
	refusal, last := c.Refusal(), f.lastTurn(c.Engine, p)
	return refusal.Cause == engine.CauseRate && last.After(p.Start) && !refusal.Until.After(last)
}

// Start calls e in a new goroutine. The call's index is either the next, or that of
// a refused call, which it replaces and which is then not counted. If the caller's
// context has ended, nothing is sent, and [Flight.Next] reports the call as ended with it.
func (f *Flight[Q, R]) Start(index int, e *Engine[Q, R], p Plan) *Call[Q, R] {
	c := &Call[Q, R]{Index: index, Engine: e, answers: e.answers.Load(), start: p.Start, maxQueue: p.MaxQueue}
	first := len(f.Calls) == 0
	if f.fanOut && !first {
		c.scope = f.Calls[0].scope
	} else {
		c.scope = newScope(f.caller, f.deadline(p))
	}
	if index == len(f.Calls) {
		f.Calls = append(f.Calls, c)
	} else {
		f.Calls[index].ticket.Void()
		if !f.fanOut {
			f.Calls[index].scope.cancel(nil)
		}
		f.Calls[index], f.first = c, min(f.first, index)
	}
	f.record = cmp.Or(f.record, e.Record())
	f.pending++
	f.sent++
	if f.caller.Err() != nil {
		c.missed = true           // which is no news of the engine
		c.ticket.Hold().Release() // no goroutine will
		return c
	}
	ctx, query, returned := f.issue(c, p), f.query, f.returned
	go func() {
		growStack() // before run, whose large frame would have to be moved too
		c.run(ctx, query, first, returned)
	}()
	return c
}

// issue returns the context of c.
func (f *Flight[Q, R]) issue(c *Call[Q, R], p Plan) context.Context {
	t, terms := &c.ticket, f.ticket.Terms()
	terms.WaitUntil, terms.Backup = p.Start, p.Backup || terms.Backup
	if p.MaxQueue > 0 {
		if terms.GiveUp == nil && f.giveUp == nil {
			f.giveUp = make(chan struct{})
		}
		terms.GiveUp = cmp.Or(terms.GiveUp, f.giveUp) // an outer search decides, if there is one
		terms.WaitUntil, t.Queues, t.Outer = f.lastTurn(c.Engine, p), true, f.ticket
	}
	if f.fanOut {
		t.Caller = f.outer
	}
	if c.Engine.answer == callpath.Stream {
		t.Stream = f.caller
	}
	return t.Issue(c.scope.ctx, terms)
}

// Pending returns how many calls are not yet done.
func (f *Flight[Q, R]) Pending() int { return f.pending }

// Sent reports whether any call has used the query, or may yet.
func (f *Flight[Q, R]) Sent() bool { return f.sent > 0 }

// Arrived returns a call that has returned, and is now done, or nil if there is none.
func (f *Flight[Q, R]) Arrived() *Call[Q, R] {
	for len(f.returned) > 0 {
		if i := <-f.returned; i != timerFired {
			return f.done(f.Calls[i])
		}
	}
	return nil
}

// Next waits for one of the pending calls to be done, and returns it. A call is done
// when it returns, when its deadline passes, or when the caller's context ends.
//
// Next returns nil once wait has passed, and may do so sooner. now must have been read
// since the last call of Next or Arrived, or a timer that has fired would seem to be set.
func (f *Flight[Q, R]) Next(now time.Time, wait time.Duration) *Call[Q, R] {
	if len(f.returned) > 0 { // an answer that has arrived is never late
		return f.Arrived()
	}
	soonest := f.soonest()
	if soonest.scope.endIfOver(now) {
		return f.abandon(soonest)
	}
	f.setAlarm(now, min(wait, soonest.scope.deadline.Sub(now)))
	select {
	case i := <-f.returned:
		if i != timerFired {
			return f.done(f.Calls[i])
		}
	case <-f.caller.Done():
	}
	return nil
}

// soonest returns the pending call whose deadline comes first.
func (f *Flight[Q, R]) soonest() *Call[Q, R] {
	for f.Calls[f.first].Done {
		f.first++
	}
	soonest := f.Calls[f.first]
	if f.fanOut {
		return soonest
	}
	for _, c := range f.Calls[f.first+1:] {
		if !c.Done && c.scope.deadline.Before(soonest.scope.deadline) {
			soonest = c
		}
	}
	return soonest
}

// setAlarm has the timer fire within wait. Waking early costs less than resetting
// the timer for each of many calls.
func (f *Flight[Q, R]) setAlarm(now time.Time, wait time.Duration) {
	switch left := f.alarm.Sub(now); {
	case f.timer == nil:
		returned := f.returned
		f.timer = time.AfterFunc(wait, func() {
			select {
			case returned <- timerFired:
			default: // the channel is full, so the search will wake anyway
			}
		})
	case left <= 0 || left > wait:
		f.timer.Reset(wait)
	default:
		return
	}
	f.alarm = now.Add(wait)
}

// abandon stops waiting for c, which may ignore its context, and returns it. If c has
// just returned, abandon returns the next call to arrive instead.
func (f *Flight[Q, R]) abandon(c *Call[Q, R]) *Call[Q, R] {
	for !c.claimed.CompareAndSwap(false, true) {
		if i := <-f.returned; i != timerFired {
			return f.done(f.Calls[i])
		}
	}
	if v, ended := callpath.VerdictOfContext(c.scope.ctx); ended {
		c.Report.Verdict, c.Err = v, whyEnded(c.scope.ctx)
	} else if _, waiting := c.ticket.Queued(); waiting { // Stop is about to give its turn up
		c.Report, c.Err = callpath.Refusal(), &engine.RefusedError{Cause: engine.CauseRate}
	} else {
		c.Report.Verdict, c.Err = engine.Verdict{Status: engine.StatusTimeout, Reason: engine.ReasonLate}, engine.ErrLate
	}
	c.ticket.Hold().Take(f.record) // a process that is closing waits for the call
	c.ticket.Close()
	return f.done(c)
}

func (f *Flight[Q, R]) done(c *Call[Q, R]) *Call[Q, R] {
	c.Done, f.record = true, cmp.Or(f.record, c.Report.Record)
	f.pending--
	switch v := c.Report.Verdict; {
	case c.Report.Refused:
		f.sent--
	case v.Status == engine.StatusTimeout && !c.Late() && time.Since(c.start) > c.Engine.Pace().Usual:
		c.Missed() // a sooner timeout shows only that the caller was in a hurry
	case v.Status == engine.StatusCanceled && f.caller.Err() != nil:
		c.Err = whyEnded(f.caller) // the same whether or not the engine noticed first
	}
	return c
}

// Stop ends the waiting, after which every call is done. Those still running run on,
// and end in [engine.ErrLate] here; those still waiting for a turn are refused.
func (f *Flight[Q, R]) Stop() {
	if f.timer != nil {
		f.timer.Stop()
	}
	for _, c := range f.Calls[f.first:] {
		c.Straggler = !c.Done
	}
	for _, c := range f.Calls[f.first:] {
		for !c.Done {
			if f.Arrived() != nil {
				continue
			}
			if !c.scope.endIfOver(time.Now()) {
				c.scope.runOn()
			}
			f.abandon(c)
		}
	}
	if f.giveUp != nil {
		close(f.giveUp)
	}
	f.first, f.timer, f.giveUp = len(f.Calls), nil, nil
}

// Report gives a chain's report to the decorator around it, if there is one.
func (f *Flight[Q, R]) Report(report *callpath.Report, err error) { f.outer.Put(report, err) }

// Close stops the flight, has its refusals counted, and ends the contexts that are
// no longer needed.
func (f *Flight[Q, R]) Close() {
	f.Stop()
	for _, c := range f.Calls {
		if c.Report.Refused {
			f.ticket.Defer(c.ticket.Close) // an outer search too may ask again
		} else {
			c.ticket.Close()
		}
		if !c.scope.outlives {
			c.scope.cancel(nil)
		}
	}
}
