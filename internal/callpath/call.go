// Package callpath carries the facts about one call along the call path:
//
//	fanout or fallback ─▶ retry ─▶ otelsearch.Wrap ─▶ overload.Wrap ─▶ an engine
//
// A [Ticket] goes down in the context, and a [Report] comes back up. Between this
// module's own decorators the report is a result, which allocates nothing. Past a
// user's decorator, and from the HTTP transport, it is collected in a [Call].
package callpath

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/record"
)

// A Call is the context of one call. It has two uses. [Search] makes one to get the
// reports back past a user's decorator. Wrap makes one, with [Dispatch], for the
// gate and the engine's HTTP transport.
type Call struct {
	context.Context
	ticket *Ticket // or nil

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

// key finds the innermost Call or Ticket of a context.
type key struct{}

// inUse spares a program that has made neither from searching its contexts for one.
var inUse atomic.Bool

func use() {
	if !inUse.Load() { // a store on every call would contend
		inUse.Store(true)
	}
}

// Dispatch returns the context for a call that Wrap is about to make. ticket is that of ctx.
func Dispatch(ctx context.Context, ticket *Ticket) *Call {
	use()
	return &Call{Context: ctx, ticket: ticket}
}

// From returns the innermost Call and Ticket of ctx. Either may be nil.
func From(ctx context.Context) (*Call, *Ticket) {
	if inUse.Load() {
		switch found := ctx.Value(key{}).(type) {
		case *Call:
			return found, found.ticket
		case *Ticket:
			return found.Caller, found
		}
	}
	return nil, nil
}

// Value implements [context.Context].
func (c *Call) Value(k any) any {
	if k == (key{}) {
		return c
	}
	return c.Context.Value(k)
}

// An Engine is one of this module's decorators.
type Engine[Q, R any] interface {
	// SearchAndReport is Search, and also returns the report.
	SearchAndReport(ctx context.Context, query Q) (R, Report, error)

	// Record returns the record in which calls are counted, or nil if a user's
	// decorator hides it.
	Record() *record.Record
}

// Search calls e. The report is Wrap's if e is or calls a wrapped engine, and
// otherwise has only the verdict that ctx and the error support. That verdict can
// be a failure although the error is nil.
func Search[Q, R any](ctx context.Context, e engine.Engine[Q, R], query Q) (R, Report, error) {
	if ours, ok := e.(Engine[Q, R]); ok {
		return ours.SearchAndReport(ctx, query)
	}
	use()
	outer, ticket := From(ctx)
	c := &struct { // one allocation
		Call
		collected reports
	}{Call: Call{Context: ctx, ticket: ticket}}
	c.reports = &c.collected
	result, err := e.Search(&c.Call, query)
	report := c.conclude(err)
	outer.Put(&report, err)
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
