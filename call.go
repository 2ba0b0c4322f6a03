package otelsearch

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/verdict"
)

// A meter is the part of a wrapped engine that does not depend on its types.
type meter struct {
	Recorder
	meters metric.MeterProvider
	tracer tracer
	judge  func(error) engine.Verdict // nil for engine.Judge
	gate   Gate                       // or nil
}

// A call is what is known of one call so far. It lives on the caller's stack.
type call struct {
	record.Call
	verdict engine.Verdict
	err     error // what the engine returned

	// Each of these is unset unless its feature is in use.
	span    span
	permit  engine.Permit
	inbox   *verdict.Inbox
	answers *answers
}

var refusedVerdict = engine.Verdict{Status: engine.StatusShed}

func (c *call) decide(v engine.Verdict) {
	c.verdict, c.Status, c.Reason = v, v.Status, v.Reason
	c.Empty = c.Empty && v.Status == engine.StatusOK
}

func (m *meter) startSpan(ctx context.Context, c *call) (spanCtx context.Context) {
	spanCtx = ctx
	defer m.survive("starting a span")
	spanCtx, c.span = m.tracer.start(ctx)
	return spanCtx
}

// failed judges a call that returned err, or reports that it never reached the
// engine. If the user's judge panics, the call is a plain error.
func (m *meter) failed(ctx context.Context, c *call, err error) (refused bool) {
	c.err = err
	c.decide(engine.Verdict{Status: engine.StatusError})
	defer m.survive("the classifier")

	if verdict.Refused(ctx, err) || errors.Is(err, engine.ErrRefused) && expiredBefore(ctx, c.Latency) {
		return true
	}
	if v, decided := verdict.OfContext(ctx, err); decided {
		c.decide(v)
		return false
	}
	var v engine.Verdict
	if m.judge == nil || errors.Is(err, engine.ErrShed) {
		v = engine.Judge(err)
	} else {
		v = m.judge(err)
	}
	v.Status, v.Reason = m.failure(v.Status, v.Reason)
	v.RetryAfter = max(v.RetryAfter, 0)
	if c.answers != nil {
		v = c.answers.explainError(v)
	}
	c.decide(v)
	return false
}

// expiredBefore reports whether the deadline had passed before a call began. A
// timeout that comes with its refusal is then not the failure of a fallback.
func expiredBefore(ctx context.Context, latency time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Since(deadline) >= latency
}

// finish gives the verdict to all who wait for it. The gate comes first, so that
// a slow span processor cannot keep the call's place from the next one.
func (m *meter) finish(ctx context.Context, c *call) {
	if c.permit != nil {
		m.release(c)
	}
	defer m.survive("recording a call")
	m.record.Add(ctx, &c.Call)
	if c.inbox != nil {
		c.inbox.Put(c.verdict, c.err)
	}
	if c.span.started() {
		c.span.end(&c.Call, c.verdict.HTTPStatus)
	}
}

// refuse is finish for a call that never reached the engine.
func (m *meter) refuse(c *call, err error) {
	c.decide(refusedVerdict)
	if c.permit != nil {
		m.release(c)
	}
	defer m.survive("recording a refusal")
	cause := engine.CauseOther
	if refusal, ok := errors.AsType[*engine.RefusedError](err); ok && refusal.Cause < engine.NumCauses {
		cause = refusal.Cause
	}
	m.record.Refuse(cause)
	if c.span.started() {
		c.span.refuse(cause)
	}
}
