package otelsearch

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// A meter is the part of a wrapped engine that does not depend on its types.
type meter struct {
	Recorder
	tracer tracer
	judge  func(error) engine.Verdict // nil for engine.Judge
	gate   Gate                       // or nil
}

// An attempt is Wrap's working state for one call. It lives on the caller's stack.
type attempt struct {
	begun
	callpath.Report
	counts record.Call
	err    error // what the engine returned

	caller *callpath.Call // the context of the call that this one is part of, or nil
	expiry *expiry        // nil outside a fan-out or a chain
}

// begun is the part of an attempt that is settled before the engine is called.
type begun struct {
	start   time.Duration // see callpath.Now
	awaited bool          // kit.Close waits for this call; see record.Record.Begin

	// Each of these is unset unless its feature is in use.
	ticket *callpath.Ticket
	call   *callpath.Call // the call's context
	span   trace.Span
	permit engine.Permit
}

// stop ends the timing of a call, and reports whether it has yet to be counted.
func (a *attempt) stop() bool {
	a.Latency = callpath.Now() - a.start
	if a.expiry == nil {
		return true
	}
	counted := a.expiry.cancel()
	if counted != nil {
		a.Report = *counted
		a.caller.Put(&a.Report, a.err)
	}
	return counted == nil
}

// neverDispatched reports whether err is the refusal of something inside Wrap, such
// as the guard. A refusal may come joined with a deadline that had passed before
// the call began, and is then not the failure of a fallback.
func neverDispatched(ctx context.Context, err error, latency time.Duration) (refused bool) {
	defer func() { _ = recover() }() // an error's own methods may panic; failed reports that
	if !errors.Is(err, engine.ErrRefused) {
		return false
	}
	deadline, limited := ctx.Deadline()
	return callpath.Refused(ctx, err) || limited && time.Since(deadline) >= latency
}

// failed judges a call that returned err. If the user's judge panics, the call is
// a plain error.
func (m *meter) failed(ctx context.Context, a *attempt, err error) {
	a.Verdict = engine.Verdict{Status: engine.StatusError}
	defer m.survive("the classifier")

	v, ended := callpath.VerdictOfContext(ctx)
	switch {
	case ended:
		a.Verdict = v
		return
	case m.judge == nil || errors.Is(err, engine.ErrShed):
		v = engine.Judge(err)
	default:
		v = m.judge(err)
	}
	v.Status, v.Reason = m.failure(v.Status, v.Reason)
	v.RetryAfter = max(v.RetryAfter, 0)
	a.Verdict, a.Delivery = v, callpath.DeliveryOf(v, err)
	if a.call != nil {
		a.call.Explain(&a.Report, false)
	}
}

// finish gives the report to all who wait for it. The gate comes first, so that
// a slow span processor cannot keep the call's place from the next one.
func (m *meter) finish(ctx context.Context, a *attempt) {
	c := &a.counts
	c.Status, c.Reason, c.Latency = a.Verdict.Status, a.Verdict.Reason, a.Latency
	c.Backup = a.ticket.Terms().Backup
	c.Empty = c.Empty && c.Status == engine.StatusOK
	a.Record = m.record
	if a.charged() {
		c.Credits = a.Cost(a.call.Charge.Credits, false)
		if m.isTenant(a) {
			c.TenantLoss = tenantLoss(a.Verdict)
		}
	}
	if a.permit != nil {
		m.release(a)
	}
	defer m.end(a)
	defer m.survive("recording a call")
	m.record.Add(ctx, c)
	a.caller.Put(&a.Report, a.err)
	if a.span != nil {
		endSpan(a.span, c, a.Verdict.HTTPStatus)
	}
}

func (m *meter) end(a *attempt) {
	if a.awaited {
		m.record.End()
	}
}

// refuse is finish for a call that never reached the engine.
func (m *meter) refuse(a *attempt, err error) {
	a.Report, a.err = callpath.Refusal(), err
	a.Record = m.record
	if a.permit != nil {
		m.release(a)
	}
	defer m.end(a)
	defer m.survive("recording a refusal")
	refusal, ok := errors.AsType[*engine.RefusedError](err)
	if !ok || refusal.Cause >= engine.NumCauses {
		refusal = &engine.RefusedError{Cause: engine.CauseOther}
	}
	if tenant := a.charged() && m.isTenant(a) && refusal.Account != ""; a.ticket == nil {
		m.countRefusal(refusal, tenant) // without allocating
	} else {
		a.ticket.Defer(func() { m.countRefusal(refusal, tenant) })
	}
	a.caller.Put(&a.Report, a.err)
	if a.span != nil {
		endRefusedSpan(a.span, refusal.Cause)
	}
}

func (m *meter) countRefusal(refusal *engine.RefusedError, tenant bool) {
	switch column := schema.RefusalColumn(refusal.Cause); {
	case refusal.Operator:
		m.record.Count(column, schema.Paused)
	case tenant:
		m.record.Count(column, schema.TenantRefused)
	default:
		m.record.Refuse(refusal.Cause)
	}
}
