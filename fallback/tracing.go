package fallback

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// startSpan starts the parent of the engines' spans. The span is nil if tracing is off.
func (c *config) startSpan(ctx context.Context) (context.Context, trace.Span) {
	provider := c.tracers
	if provider == nil {
		if parent := trace.SpanFromContext(ctx); parent.IsRecording() {
			provider = parent.TracerProvider()
		} else if provider = otel.GetTracerProvider(); callpath.Untraced(provider) {
			return ctx, nil
		}
	}
	return provider.Tracer(schema.Scope).Start(ctx, "fallback")
}

// describeSpan names the engine that answered, and adds an event for each that was
// passed over. It leaves out the errors' text, which often holds a URL with a key.
func describeSpan[R any](span trace.Span, answer *Answer[R], v engine.Verdict, err error) {
	if !span.IsRecording() {
		return
	}
	for _, p := range answer.Passed {
		attrs := []attribute.KeyValue{attribute.String(schema.EngineKey, p.Engine), attribute.String("search.chain.result", string(p.Why))}
		switch {
		case p.Refusal != nil:
			attrs = append(attrs, attribute.String(schema.CauseKey, p.Refusal.Cause.String()))
		case p.Why == Failed:
			attrs = append(attrs, attribute.String(schema.StatusKey, p.Status.String()))
			if p.Reason != engine.ReasonNone {
				attrs = append(attrs, attribute.String(schema.ReasonKey, p.Reason.String()))
			}
		}
		span.AddEvent("passed over", trace.WithAttributes(attrs...))
	}
	switch {
	case err == nil:
		span.SetAttributes(attribute.String(schema.EngineKey, answer.Engine),
			attribute.Int("search.chain.index", answer.Index), attribute.Bool("search.chain.accepted", answer.Accepted))
	case v.Status != engine.StatusCanceled: // a search whose caller gave up has not failed
		span.SetAttributes(attribute.String(record.ErrorTypeKey, v.Status.String()))
		span.SetStatus(codes.Error, "no engine answered")
	}
}
