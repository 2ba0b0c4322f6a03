package otelsearch

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/verdict"
)

// Wrap returns an engine that times, judges and counts each call to next, and
// returns exactly what next returned. If next panics, the call is counted as an
// error and the panic goes on. A call that ends in [engine.ErrRefused] never
// reached an engine: it is counted by its cause, and not as a query.
//
// Wrap reaches one verdict on each call. Metrics, spans, the gate, and packages
// retry and fanout all use it.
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
	if isNil(next) {
		return nil, errors.New("otelsearch: the engine is nil")
	}
	if describe == nil {
		return nil, errors.New("otelsearch: the describe function is nil")
	}
	recorder, c, err := newRecorder(name, opts)
	if err != nil {
		return nil, err
	}
	m := &middleware[Q, R]{next: next, describe: describe, meter: meter{
		Recorder: recorder, meters: c.meters, tracer: newTracer(c.tracers, name), judge: c.judge, gate: c.gate,
	}}
	if inner, ok := next.(*middleware[Q, R]); ok && inner.name == name {
		m.absorb(inner)
	}
	return m, nil
}

type middleware[Q, R any] struct {
	next     engine.Engine[Q, R]
	describe func(Q, R) engine.Outcome
	meter
}

// absorb keeps an engine that is wrapped twice under one name from being
// counted twice, or from asking one gate twice.
func (m *middleware[Q, R]) absorb(inner *middleware[Q, R]) {
	if m.judge == nil {
		m.judge = inner.judge
	}
	if m.record == inner.record {
		m.next, m.gate = inner.next, bothGates(m.gate, inner.gate)
	} else if sameGate(m.gate, inner.gate) { // each counts for a provider of its own
		m.gate = nil
	}
}

func (m *middleware[Q, R]) Search(ctx context.Context, query Q) (R, error) {
	var c call
	return m.search(ctx, query, &c)
}

// SearchWithVerdict implements [verdict.Engine].
func (m *middleware[Q, R]) SearchWithVerdict(ctx context.Context, query Q) (R, engine.Verdict, error) {
	var c call
	result, err := m.search(ctx, query, &c)
	return result, c.verdict, err
}

// Recorded implements [verdict.Engine].
func (m *middleware[Q, R]) Recorded() (string, metric.MeterProvider, bool) {
	return m.name, m.meters, true
}

// time.Since reads the monotonic clock alone, where time.Now reads two.
var epoch = time.Now()

func (m *middleware[Q, R]) search(ctx context.Context, query Q, c *call) (result R, err error) {
	if verdict.InboxesInUse() {
		ctx, c.inbox = verdict.Claim(ctx)
	}
	if m.tracer.enabled() {
		ctx = m.startSpan(ctx, c)
	}
	if m.gate != nil {
		if err = m.admit(ctx, c); err != nil {
			m.refuse(c, err)
			return result, err
		}
	}
	if observing.Load() {
		c.answers = &answers{Context: ctx}
		ctx = c.answers
	}
	start := time.Since(epoch)

	// Deferring without recovering leaves a panic its value and its stack.
	returned := false
	defer func() {
		if !returned {
			c.Latency = time.Since(epoch) - start
			c.decide(engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonPanic})
			m.finish(ctx, c)
		}
	}()
	result, err = m.next.Search(ctx, query)
	c.Latency, returned = time.Since(epoch)-start, true

	if err == nil {
		m.answered(ctx, c, query, result)
	} else if refused := m.failed(ctx, c, err); refused {
		m.refuse(c, err)
		return result, err
	}
	m.finish(ctx, c)
	return result, err
}

// answered judges a call that returned no error. If describe panics, the call
// stays a success of which nothing more is known.
func (m *middleware[Q, R]) answered(ctx context.Context, c *call, query Q, result R) {
	defer m.survive("describe")
	if ctx.Err() != nil { // asked here too, to spare a healthy call the function call
		if v, late := verdict.OfContext(ctx, nil); late {
			c.decide(v)
			return
		}
	}
	outcome := m.describe(query, result)
	m.fill(&c.Call, &outcome)
	if c.Status != engine.StatusOK {
		c.verdict = engine.Verdict{Status: c.Status, Reason: c.Reason, RetryAfter: max(outcome.RetryAfter, 0)}
	}
	if c.answers != nil {
		c.decide(c.answers.explainAnswer(c.verdict, c.Empty))
	}
}
