package otelsearch

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/callpath"
)

// A Gate decides whether a call may go to an engine, and hears how it ended.
// Package gate has one.
type Gate interface {
	// Admit returns a permit for one call to the named engine, or an error that
	// wraps [engine.ErrRefused]. It may wait, for as long as ctx allows.
	Admit(ctx context.Context, name string) (engine.Permit, error)
}

// WithGate has [Wrap] ask g before each call, and tell it the verdict. The
// default is no gate.
//
// A call that g refuses, or whose context has ended by the time that g admits
// it, never reaches the engine. Its error wraps [engine.ErrRefused]. Time spent
// waiting for g is not the engine's latency. If g panics, the call goes ahead.
func WithGate(g Gate) Option {
	return func(c *config) {
		if c.gate = g; arg.IsNil(g) {
			c.err = errors.New("the gate is nil")
		}
	}
}

// admit asks the gate, and then starts the call's clock. It returns the refusal,
// or nil if the call may go ahead.
func (m *meter) admit(ctx context.Context, a *attempt) (err error) {
	ctx = a.ticket.EnterGate(ctx)
	defer func() {
		a.start = callpath.Now()
		a.ticket.LeaveGate(a.start)
	}()
	defer m.survive("the gate")
	permit, err := m.gate.Admit(ctx, m.name)
	if err == nil {
		// The engine must not be blamed for a deadline that passed in the queue.
		a.permit, err = permit, ctx.Err()
	}
	if err != nil && !engine.IsRefusal(err) {
		err = fmt.Errorf("%w: %w", engine.ErrRefused, err)
	}
	return err
}

// release tells the gate how a call that it admitted has ended.
func (m *meter) release(a *attempt) {
	defer m.survive("the gate")
	a.counts.Credits = max(a.counts.Credits, settle(a.permit, &a.Report))
}

// settle ends a permit, and returns the credits that the call took from a quota.
func settle(p engine.Permit, report *callpath.Report) int64 {
	if ours, ok := p.(callpath.Permit); ok {
		return ours.Settle(*report)
	}
	p.Done(report.Verdict, report.Latency)
	return 0
}

// sameGate is == for values that may not be comparable.
func sameGate(a, b Gate) bool { return a != nil && reflect.ValueOf(a).Comparable() && a == b }

// bothGates returns a gate that asks each of two once. Either may be nil.
func bothGates(outer, inner Gate) Gate {
	switch {
	case outer == nil:
		return inner
	case inner == nil, sameGate(outer, inner):
		return outer
	}
	return gatePair{outer, inner}
}

type gatePair struct{ outer, inner Gate }

func (p gatePair) Admit(ctx context.Context, name string) (both engine.Permit, _ error) {
	outer, err := p.outer.Admit(ctx, name)
	if err != nil {
		return nil, err
	}
	defer func() {
		if both == nil { // the inner gate refused, or panicked
			settle(outer, new(callpath.Refusal()))
		}
	}()
	inner, err := p.inner.Admit(ctx, name)
	if err != nil {
		return nil, err
	}
	return permitPair{outer, inner}, nil
}

type permitPair struct{ outer, inner engine.Permit }

func (p permitPair) Done(v engine.Verdict, latency time.Duration) {
	p.Settle(callpath.Report{Verdict: v, Latency: latency})
}

// Settle implements [callpath.Permit].
func (p permitPair) Settle(report callpath.Report) (credits int64) {
	defer func() { credits = max(credits, settle(p.outer, &report)) }()
	return settle(p.inner, &report)
}
