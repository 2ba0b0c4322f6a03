package flight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
)

// A Call is one call of a flight. Result, Report and Err may be read once it is Done.
type Call[Q, R any] struct {
	Index     int // in the flight's Calls
	Engine    *Engine[Q, R]
	Done      bool
	Straggler bool // it was not done before [Flight.Stop], so the search has not seen it

	Result R
	Report callpath.Report
	Err    error // never nil if the call failed, even inside its answer

	// claimed is set by whoever ends the call: its goroutine when the engine returns,
	// or the search when it stops waiting. Only that one writes the three fields above.
	claimed atomic.Bool

	answers  int64 // in the engine's history when the call began
	missed   bool  // the history knows that the call is overdue
	start    time.Time
	maxQueue time.Duration
	scope    *scope
	ticket   callpath.Ticket // the engine's context, which therefore keeps the Call alive
}

// A PanicError is the error of an engine that panicked.
type PanicError struct {
	Value any // as passed to panic; nil if the engine called runtime.Goexit
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("engine panicked: %v", e.Value) }

// run makes the call, and sends its index to returned unless the search has abandoned it.
func (c *Call[Q, R]) run(ctx context.Context, query Q, first bool, returned chan<- int) {
	var (
		e      = c.Engine
		result R
		report callpath.Report
		err    error
		exited = true
	)
	defer func() {
		if exited {
			report.Verdict = engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonPanic}
			err = &PanicError{recover(), debug.Stack()}
		}
		if !c.claimed.CompareAndSwap(false, true) {
			c.ticket.Hold().Release() // in case the call reached no Wrap
			discard(result)
			return
		}
		c.Result, c.Report, c.Err = result, report, err
		returned <- c.Index
	}()
	if query, err = ownCopy(query, first); err != nil {
		report, exited = callpath.Refusal(), false
		return
	}
	result, report, err = callpath.Search(ctx, e.engine, query)
	exited = false

	if r := report.Record; r != nil && !report.Chained && e.record.Load() != r {
		e.record.Store(r)
	}
	queued, _ := c.ticket.Queued()
	switch latency := time.Since(c.start) - queued; {
	case report.Verdict.Status == engine.StatusTimeout:
		e.timedOut(latency)
	case report.Verdict.Status == engine.StatusOK && err == nil && ctx.Err() == nil:
		e.answered(latency)
	}
	if err == nil && report.Verdict.Status != engine.StatusOK {
		err = errorFor(report.Verdict)
	}
}

// growStack gives a new goroutine the 8 KB of stack that a call needs. The runtime
// would otherwise grow it deep in the call, and moving all those frames takes a
// third of the time that a search adds.
//
//go:noinline
func growStack() {
	var frame [4 << 10]byte
	runtime.KeepAlive(&frame)
}

// errorFor returns an error for a failure that came inside an answer.
func errorFor(v engine.Verdict) error {
	kind := cmp.Or(callpath.StatusErrors[v.Status], errors.New(v.Status.String()))
	return engine.WithReason(fmt.Errorf("the answer reports a failure: %w", kind), v.Reason)
}

// Left returns how long it is until the call has had so much time, not counting its
// wait for a turn. While it is still waiting, no more of that wait than maxQueued is excused.
func (c *Call[Q, R]) Left(now time.Time, patience, maxQueued time.Duration) time.Duration {
	queued, waiting := c.ticket.Queued()
	if waiting {
		queued = min(queued, maxQueued)
	}
	return c.start.Add(queued).Add(patience).Sub(now)
}

// Missed tells the engine's history that the call is overdue.
func (c *Call[Q, R]) Missed() {
	if _, waiting := c.ticket.Queued(); !c.missed && !waiting {
		c.missed = true
		c.Engine.missed(c.answers)
	}
}

// Late reports whether the search went on without the call.
func (c *Call[Q, R]) Late() bool { return c.Report.Verdict.Reason == engine.ReasonLate }

// Refusal says why the call was never sent. It is nil if the call was sent.
func (c *Call[Q, R]) Refusal() *engine.RefusedError {
	if !c.Report.Refused {
		return nil
	}
	if refusal, ok := errors.AsType[*engine.RefusedError](c.Err); ok {
		return refusal
	}
	return new(engine.RefusedError)
}

// Watch ends the call's context on time although the search is not in [Flight.Next],
// until stop is called. A search needs that while it reads an answer that may be a stream.
func (c *Call[Q, R]) Watch() (stop func()) {
	if c.Engine.answer == callpath.Data {
		return nothing
	}
	timer := time.AfterFunc(time.Until(c.scope.deadline), c.scope.expire)
	unlink := context.AfterFunc(c.scope.caller, c.scope.endWithCaller)
	return func() { timer.Stop(); unlink() }
}

// nothing is declared because a function literal in generic code allocates.
func nothing() {}

// Keep hands the call's answer over to the caller. If that may be a stream, its context
// lasts as long as the caller's, as in a direct call. The caller's may last as long as
// the process, so the link to it is removed once nothing refers to the engine's context.
func (c *Call[Q, R]) Keep() (result R) {
	// An inner chain's link leads to this Call, and must not reach its own context from here.
	result, c.Result = c.Result, result
	if s := c.scope; c.Engine.answer != callpath.Data {
		if s.outlives = true; s.caller.Done() != nil {
			runtime.AddCleanup(c, func(unlink func() bool) { unlink() }, context.AfterFunc(s.caller, s.endWithCaller))
		}
	}
	return result
}

// Discard closes the call's answer, if that has a Close method.
func (c *Call[Q, R]) Discard() { discard(c.Result) }

// Allowed returns the time from the call's start to its deadline.
func (c *Call[Q, R]) Allowed() time.Duration { return c.scope.deadline.Sub(c.start) }
