package otelsearch

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// A tracer starts one engine's spans. Even a no-op span allocates, so it knows
// when tracing is off.
type tracer struct {
	provider trace.TracerProvider
	tracer   trace.Tracer // nil when tracing is off for good
	spanName string
	options  []trace.SpanStartOption
}

func newTracer(p trace.TracerProvider, name string) tracer {
	if _, off := p.(noop.TracerProvider); off {
		return tracer{}
	}
	return tracer{
		provider: p, tracer: p.Tracer(schema.Scope), spanName: "search " + name,
		options: []trace.SpanStartOption{trace.WithAttributes(attribute.String(schema.EngineKey, name))},
	}
}

func (t *tracer) enabled() bool { return t.tracer != nil && !callpath.Untraced(t.provider) }

// startSpan returns ctx itself if the span cannot be started.
func (m *meter) startSpan(ctx context.Context, a *attempt) (spanCtx context.Context) {
	spanCtx = ctx
	defer m.survive("starting a span")
	spanCtx, a.span = m.tracer.tracer.Start(ctx, m.tracer.spanName, m.tracer.options...)
	return spanCtx
}

// endSpan follows OTel's conventions for recording errors. The span of a failed call
// has an error status and an error.type, and its description adds what those
// do not say. A call whose caller gave up has not failed. A span gets neither the
// query nor the error's text, which often holds a URL with a key in it.
func endSpan(span trace.Span, counts *record.Call, httpStatus int) {
	if span.IsRecording() {
		status := counts.Status.String()
		attrs := append(make([]attribute.KeyValue, 0, 7),
			attribute.Int64("search.results", counts.Results), attribute.String(schema.StatusKey, status))
		if counts.Partial {
			attrs = append(attrs, attribute.Bool("search.partial", true))
		}
		if counts.OffTopic {
			attrs = append(attrs, attribute.Bool("search.off_topic", true))
		}
		if counts.Reason != engine.ReasonNone {
			attrs = append(attrs, attribute.String(schema.ReasonKey, counts.Reason.String()))
		}
		if httpStatus != 0 {
			attrs = append(attrs, attribute.Int("http.response.status_code", httpStatus))
		}
		if counts.Status != engine.StatusOK && counts.Status != engine.StatusCanceled {
			attrs = append(attrs, attribute.String(record.ErrorTypeKey, status))
			span.SetStatus(codes.Error, counts.Reason.String())
		}
		span.SetAttributes(attrs...)
	}
	span.End()
}

// endRefusedSpan ends the span of a call that never reached the engine.
func endRefusedSpan(span trace.Span, cause engine.Cause) {
	span.SetAttributes(attribute.String(record.ErrorTypeKey, "refused"), attribute.String(schema.CauseKey, cause.String()))
	span.SetStatus(codes.Error, cause.String())
	span.End()
}
