// Package callpath carries the facts about one call along the call path:
//
//	fanout or fallback ─▶ retry ─▶ otelsearch.Wrap ─▶ overload.Wrap ─▶ an engine
//
// [Terms] go down, and a [Report] comes back up. Between this module's own
// decorators they are an argument and a result, which allocate nothing. Past a
// user's decorator, and into the gate and the HTTP transport, they travel in the
// context, as a [Call].
package callpath

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/record"
)

// Terms are what a fan-out or a chain asks of a call. They hold for every wrapped
// engine that the call reaches. The zero value is a plain call.
type Terms struct {
	// WaitUntil is the latest turn at a declared rate that the call may wait for.
	// If it is zero, only the deadline limits the wait. If it has passed, the call
	// takes a turn that is free now, and is otherwise refused.
	WaitUntil time.Time

	// EndsAt is when the call is ended unless it has returned. It is zero if the
	// context says so, which that of a call for a stream does not.
	EndsAt time.Time

	// GiveUp is closed once nobody wants the call to start. A call that is still
	// waiting for its turn is then refused, and one that has started runs on.
	GiveUp <-chan struct{}

	// Queued, if not nil, times the call's wait at the gate.
	Queued *Stopwatch

	// Deferred, if not nil, is run when the search is done with the call. From then
	// on, the call is counted as soon as its context ends, even if the engine ignores
	// the context and never returns.
	Deferred *Deferred

	// Backup marks a query that an earlier engine of a chain could not answer well
	// or in time. Such queries are harder than most.
	Backup bool
}

// A Call is the context of one call. It has two uses. [Search] makes one to get
// its terms past a user's decorator, and the reports back. Wrap makes one, with
// [Dispatch], for the gate, the engine and the engine's HTTP transport.
type Call struct {
	context.Context
	Terms

	// Charge is what the call takes from a plan. It is zero without
	// otelsearch.WithCharge, and is never inherited by an inner call.
	Charge engine.Charge

	// Undeclared is set by the gate, as it admits or refuses the call, if
	// Charge.Account was not declared with gate.WithLimits.
	Undeclared bool

	mu       sync.Mutex
	reports  *reports // nil if Wrap made this Call
	requests requests
}

type key struct{}

// inUse spares a program that has never made a Call from searching its contexts for one.
var inUse atomic.Bool

func (c *Call) init(ctx context.Context, terms Terms) *Call {
	if !inUse.Load() { // a store on every call would contend
		inUse.Store(true)
	}
	c.Context, c.Terms = ctx, terms
	return c
}

// Dispatch returns the context for a call that Wrap is about to make.
func Dispatch(ctx context.Context, terms Terms) *Call { return new(Call).init(ctx, terms) }

// From returns the innermost Call of ctx, or nil.
func From(ctx context.Context) *Call {
	if !inUse.Load() {
		return nil
	}
	c, _ := ctx.Value(key{}).(*Call)
	return c
}

// Value implements [context.Context].
func (c *Call) Value(k any) any {
	if k == (key{}) {
		return c
	}
	return c.Context.Value(k)
}

// Inherited returns the terms of the call that ctx belongs to, and that Call or nil.
func Inherited(ctx context.Context) (Terms, *Call) {
	if c := From(ctx); c != nil {
		return c.Terms, c
	}
	return Terms{}, nil
}

// An Engine is one of this module's decorators.
type Engine[Q, R any] interface {
	// SearchWithTerms is Search on the given terms, and also returns the report.
	SearchWithTerms(ctx context.Context, query Q, terms Terms) (R, Report, error)

	// Record returns the record in which calls are counted, or nil if a user's
	// decorator hides it.
	Record() *record.Record
}

// Search calls e on the given terms. The report is Wrap's if e is or calls a
// wrapped engine, and otherwise has only the verdict that ctx and the error
// support. That verdict can be a failure although the error is nil.
func Search[Q, R any](ctx context.Context, e engine.Engine[Q, R], query Q, terms Terms) (R, Report, error) {
	if ours, ok := e.(Engine[Q, R]); ok {
		return ours.SearchWithTerms(ctx, query, terms)
	}
	var both struct { // one allocation
		Call
		collected reports
	}
	c := both.init(ctx, terms)
	c.reports = &both.collected
	result, err := e.Search(c, query)
	report := c.conclude(err)
	if outer := From(ctx); outer != nil {
		outer.Put(&report, err)
	}
	return result, report, err
}

// RecordOf returns the record in which calls to e are counted, or nil. It sees
// through this module's decorators, and no others.
func RecordOf[Q, R any](e engine.Engine[Q, R]) *record.Record {
	if ours, ok := e.(Engine[Q, R]); ok {
		return ours.Record()
	}
	return nil
}
