package otelsearch

import (
	"context"
	"errors"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/record"
)

// Wrap returns an engine that times, judges and counts each call to next, and
// returns exactly what next returned. If next panics, the call is counted as an
// error and the panic goes on. A call that ends in [engine.ErrRefused] never
// reached an engine: it is counted by its cause, and not as a query.
//
// Wrap reaches one verdict on each call. Metrics, spans, the gate, and packages
// retry, fanout and fallback all use it.
//
// describe summarises an answer; [engine.Describe] does so for the ready-made
// types. It sees only calls without an error, and may report a failure that
// came inside the answer. It must not change the answer.
//
// A name is 1 to 128 bytes of printable UTF-8 without braces, and a meter
// provider can have 10,000 of them. Engines wrapped under one name share their
// totals, so it is fine to call Wrap for every request.
func Wrap[Q, R any](name string, next engine.Engine[Q, R],
	describe func(Q, R) engine.Outcome, opts ...Option,
) (engine.Engine[Q, R], error) {
	if arg.IsNil(next) {
		return nil, errors.New("otelsearch: the engine is nil")
	}
	if describe == nil {
		return nil, errors.New("otelsearch: the describe function is nil")
	}
	recorder, c, err := newRecorder(name, opts)
	if err != nil {
		return nil, err
	}
	charge, err := chargeOf[Q](c)
	if err != nil {
		return nil, err
	}
	m := &middleware[Q, R]{next: next, describe: describe, charge: charge, meter: meter{
		Recorder: recorder, tracer: newTracer(c.tracers, name), judge: c.judge, gate: c.gate,
	}}
	if inner, ok := next.(*middleware[Q, R]); ok && inner.name == name {
		m.absorb(inner)
	}
	return m, nil
}

type middleware[Q, R any] struct {
	next     engine.Engine[Q, R]
	describe func(Q, R) engine.Outcome
	charge   chargeFunc[Q] // or nil
	meter
}

// absorb keeps an engine that is wrapped twice under one name from being
// counted twice, or from asking one gate twice.
func (m *middleware[Q, R]) absorb(inner *middleware[Q, R]) {
	if m.judge == nil {
		m.judge = inner.judge
	}
	if m.charge == nil {
		m.charge = inner.charge
	}
	if m.record == inner.record {
		m.next, m.gate = inner.next, bothGates(m.gate, inner.gate)
	} else if sameGate(m.gate, inner.gate) { // each counts for a provider of its own
		m.gate = nil
	}
}

func (m *middleware[Q, R]) Search(ctx context.Context, query Q) (R, error) {
	var a attempt
	return m.search(ctx, query, &a)
}

// SearchAndReport implements [callpath.Engine].
func (m *middleware[Q, R]) SearchAndReport(ctx context.Context, query Q) (R, callpath.Report, error) {
	var a attempt
	result, err := m.search(ctx, query, &a)
	return result, a.Report, err
}

// Record implements [callpath.Engine].
func (m *middleware[Q, R]) Record() *record.Record { return m.record }

func (m *middleware[Q, R]) search(ctx context.Context, query Q, a *attempt) (result R, err error) {
	a.caller, a.ticket = callpath.From(ctx)
	a.awaited = m.record.Begin(a.ticket.Hold())
	if m.tracer.enabled() {
		ctx = m.startSpan(ctx, a)
	}
	// Most calls have nothing to carry, and no outer Call to hide, and so allocate no context.
	if a.caller != nil || m.charge != nil || observing.Load() {
		a.call = callpath.Dispatch(ctx, a.ticket)
		if m.charge != nil {
			m.estimate(ctx, query, a)
		}
		ctx = a.call
	}
	if m.gate == nil {
		a.start = callpath.Now()
	} else if err = m.admit(ctx, a); err != nil {
		m.refuse(a, err)
		return result, err
	}
	if a.ticket != nil {
		a.expiry = &expiry{meter: &m.meter, ctx: ctx, begun: a.begun}
		a.ticket.Defer(a.expiry.watch)
	}

	// Deferring without recovering leaves a panic its value and its stack.
	returned := false
	defer func() {
		if !returned && a.stop() {
			a.Verdict = engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonPanic}
			m.finish(ctx, a)
		}
	}()
	result, err = m.next.Search(ctx, query)
	returned, a.err = true, err

	switch {
	case !a.stop(): // it was counted when its context ended
	case err == nil:
		m.answered(a, query, result)
		m.finish(ctx, a)
	case neverDispatched(ctx, err, a.Latency):
		m.refuse(a, err)
	default:
		m.failed(ctx, a, err)
		m.finish(ctx, a)
	}
	return result, err
}

// answered judges a call that returned no error. If describe panics, the call
// stays a success of which nothing more is known.
func (m *middleware[Q, R]) answered(a *attempt, query Q, result R) {
	defer m.survive("describe")
	outcome := m.describe(query, result)
	m.fill(&a.counts, &outcome)
	a.Outcome, a.Described = outcome, true
	if a.counts.Status != engine.StatusOK {
		a.Verdict = engine.Verdict{Status: a.counts.Status, Reason: a.counts.Reason, RetryAfter: max(a.Outcome.RetryAfter, 0)}
	}
	if a.call != nil {
		a.call.Explain(&a.Report, a.counts.Empty)
	}
}
