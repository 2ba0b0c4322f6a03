package flight

import (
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
type Call[R any] struct {
	Index int // the caller's number for the engine
	Done  bool

	Result R
	Report callpath.Report
	Err    error // never nil if the call failed, even inside its answer

	// claimed is set by whoever ends the call: its goroutine when the engine returns,
	// or the search when it stops waiting. Only that one writes the three fields above.
	claimed atomic.Bool

	history  *history
	answers  int64 // in the history when the call began
	missed   bool  // the history knows that the call is overdue
	start    time.Time
	terms    callpath.Terms
	queued   callpath.Stopwatch
	deferred callpath.Deferred
	scope    *scope
	lease    *lease // nil for plain data
}

// A PanicError is the error of an engine that panicked.
type PanicError struct {
	Value any // as passed to panic; nil if the engine called runtime.Goexit
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("engine panicked: %v", e.Value) }

// run makes the call, and sends it to returned unless the search has abandoned it.
func (e *Engine[Q, R]) run(ctx context.Context, c *Call[R], query Q, first bool, returned chan<- *Call[R]) {
	var (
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
			c.deferred.Hold().Release() // in case the call reached no Wrap
			discard(result)
			return
		}
		c.Result, c.Report, c.Err = result, report, err
		returned <- c
	}()
	if query, err = ownCopy(query, first); err != nil {
		report, exited = callpath.Refusal(), false
		return
	}
	result, report, err = callpath.Search(ctx, e.engine, query, c.terms)
	exited = false

	if r := report.Record; r != nil && !report.Chained && e.record.Load() != r {
		e.record.Store(r)
	}
	queued, _ := c.queued.Read()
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
	kind := errors.New(v.Status.String())
	switch v.Status {
	case engine.StatusRateLimited:
		kind = engine.ErrRateLimited
	case engine.StatusBlocked:
		kind = engine.ErrBlocked
	case engine.StatusTimeout:
		kind = context.DeadlineExceeded
	default:
	}
	return engine.WithReason(fmt.Errorf("the answer reports a failure: %w", kind), v.Reason)
}

// Due returns when the call will have had so much time, not counting its wait for
// a turn. While it is still waiting, no more of that wait than maxQueued is excused.
func (c *Call[R]) Due(patience, maxQueued time.Duration) time.Time {
	queued, waiting := c.queued.Read()
	if waiting {
		queued = min(queued, maxQueued)
	}
	return c.start.Add(queued + patience)
}

// Missed tells the engine's history that the call is overdue.
func (c *Call[R]) Missed() {
	if _, waiting := c.queued.Read(); !c.missed && !waiting {
		c.missed = true
		c.history.missed(c.answers)
	}
}

// Late reports whether the search went on without the call.
func (c *Call[R]) Late() bool { return c.Report.Verdict.Reason == engine.ReasonLate }

// Refusal says why the call was never sent. It is nil if the call was sent.
func (c *Call[R]) Refusal() *engine.RefusedError {
	if !c.Report.Refused {
		return nil
	}
	if refusal, ok := errors.AsType[*engine.RefusedError](c.Err); ok {
		return refusal
	}
	return new(engine.RefusedError)
}

// Retract keeps a refusal from being counted, since the engine is to be asked again.
func (c *Call[R]) Retract() { c.deferred.Drop() }

// Discard closes the call's answer, if that has a Close method.
func (c *Call[R]) Discard() { discard(c.Result) }

// Allowed returns the time from the call's start to its deadline.
func (c *Call[R]) Allowed() time.Duration { return c.scope.deadline.Sub(c.start) }
