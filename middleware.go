package otelsearch

import (
	"context"
	"errors"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/shed"
)

// Wrap returns an engine that times, classifies and counts each call to next,
// and returns exactly what next returned. If next panics, the call is counted
// as an error and the panic goes on. A call that ends in [engine.ErrRefused]
// never reached an engine, and is not counted.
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
	if inner, ok := next.(*middleware[Q, R]); ok && inner.recorder.record == recorder.record {
		next = inner.next // or each call would be counted twice
	}
	return &middleware[Q, R]{
		next: next, describe: describe, classify: c.classify,
		gate: c.gate, recorder: recorder, tracer: newTracer(c.tracers, name),
	}, nil
}

type middleware[Q, R any] struct {
	next     engine.Engine[Q, R]
	describe func(Q, R) engine.Outcome
	classify func(error) engine.Status
	gate     Gate
	recorder Recorder
	tracer   tracer
}

// time.Since reads the monotonic clock alone, where time.Now reads two.
var epoch = time.Now()

// errPanicked stands for the error of a call that never returned.
var errPanicked = errors.New("engine panicked")

func (m *middleware[Q, R]) Search(ctx context.Context, query Q) (result R, err error) {
	var span span
	if m.tracer.enabled() {
		ctx, span = m.startSpan(ctx)
	}
	var permit engine.Permit
	if m.gate != nil {
		if permit, err = m.gate.Admit(ctx, m.recorder.name); err != nil {
			m.refused(span, err)
			return result, err
		}
	}
	start := time.Since(epoch)

	// Deferring without recovering leaves a panic its value and its stack.
	err = errPanicked
	defer func() {
		var call record.Call
		call.Latency = time.Since(epoch) - start
		defer m.recorder.survive("recording a call")

		if permit != nil {
			defer func() {
				v := engine.Judge(err)
				v.Status = call.Status
				permit.Done(v, call.Latency)
			}()
		}
		if err == nil {
			m.answered(&call, query, result)
		} else if status, dispatched := m.failed(ctx, err); dispatched {
			m.recorder.fill(&call, engine.Outcome{Status: status})
		} else {
			call.Status = engine.StatusShed
			m.refused(span, err)
			return
		}
		m.recorder.record.Add(ctx, &call)
		span.end(&call)
	}()
	return m.next.Search(ctx, query)
}

// refused counts a call that never reached the engine.
func (m *middleware[Q, R]) refused(span span, err error) {
	cause := engine.CauseOther
	if refusal, ok := errors.AsType[*engine.RefusedError](err); ok {
		cause = refusal.Cause
	}
	m.recorder.record.Refuse(cause)
	span.refuse()
}

func (m *middleware[Q, R]) startSpan(ctx context.Context) (spanCtx context.Context, s span) {
	spanCtx = ctx
	defer m.recorder.survive("starting a span")
	return m.tracer.start(ctx)
}

// answered describes a call that returned no error. If describe panics, the
// call stays a success of which nothing more is known.
func (m *middleware[Q, R]) answered(call *record.Call, query Q, result R) {
	defer m.recorder.survive("describe")
	m.recorder.fill(call, m.describe(query, result))
}

// failed classifies a call that returned err.
func (m *middleware[Q, R]) failed(ctx context.Context, err error) (status engine.Status, dispatched bool) {
	status, dispatched = engine.StatusError, true
	defer m.recorder.survive("the classifier")

	// net/http returns a context's cause, which may be a sibling engine's 429.
	// So when the context ended the call, it alone says why.
	ended, cause := ctx.Err(), context.Cause(ctx)
	siblingRefused := errors.Is(cause, engine.ErrRefused) && errors.Is(err, cause)
	switch {
	case err == errPanicked: //nolint:errorlint // never wrapped
		return engine.StatusError, true
	case errors.Is(err, engine.ErrRefused) && !siblingRefused:
		return status, false
	case ended != nil && (errors.Is(err, ended) || errors.Is(err, cause)):
		if shed.Ended(ctx) {
			return engine.StatusShed, true
		}
		return engine.Classify(ended), true
	case errors.Is(err, engine.ErrShed):
		return engine.StatusShed, true
	}
	status = m.classify(err)
	// Some clients, such as gRPC's, answer a cancellation with an error of their own.
	if (status == engine.StatusError || status == engine.StatusCanceled) && shed.Ended(ctx) {
		status = engine.StatusShed
	}
	return status, true
}
