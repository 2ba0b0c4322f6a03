package otelsearch

import (
	"context"
	"reflect"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// A tracer starts one engine's spans. Even a no-op span allocates, so it knows
// when tracing is off.
type tracer struct {
	tracer      trace.Tracer         // nil when tracing is off for good
	placeholder trace.TracerProvider // OTel's stand-in for a global provider not yet set
	spanName    string
	options     []trace.SpanStartOption
}

func newTracer(p trace.TracerProvider, name string) tracer {
	if _, off := p.(noop.TracerProvider); off {
		return tracer{}
	}
	t := tracer{
		tracer:   p.Tracer(schema.Scope),
		spanName: "search " + name,
		options:  []trace.SpanStartOption{trace.WithAttributes(attribute.String(schema.EngineKey, name))},
	}
	// The API has no other way to ask. Should the type move, spans merely cost more.
	if typ := reflect.TypeOf(p); typ.Kind() == reflect.Pointer && typ.Elem().PkgPath() == "go.opentelemetry.io/otel/internal/global" {
		t.placeholder = p
	}
	return t
}

func (t *tracer) enabled() bool {
	return t.tracer != nil && (t.placeholder == nil || t.placeholder != otel.GetTracerProvider())
}

func (t *tracer) start(ctx context.Context) (context.Context, span) {
	ctx, s := t.tracer.Start(ctx, t.spanName, t.options...)
	return ctx, span{s}
}

// A span is a call's span, or nothing. It gets neither the query nor the
// error's text, which often holds a URL with a key in it.
type span struct{ span trace.Span }

func (s span) end(call *record.Call) {
	if s.span == nil {
		return
	}
	if s.span.IsRecording() {
		attrs := append(make([]attribute.KeyValue, 0, 5), attribute.Int64("search.results", call.Results))
		attrs = record.AppendStatus(attrs, call.Status)
		if call.Partial {
			attrs = append(attrs, attribute.Bool("search.partial", true))
		}
		if call.OffTopic {
			attrs = append(attrs, attribute.Bool("search.off_topic", true))
		}
		s.span.SetAttributes(attrs...)
		if call.Status != engine.StatusOK && call.Status != engine.StatusCanceled {
			s.span.SetStatus(codes.Error, call.Status.String())
		}
	}
	s.span.End()
}

func (s span) refuse() {
	if s.span != nil {
		s.span.SetAttributes(attribute.String(record.ErrorTypeKey, "refused"))
		s.span.SetStatus(codes.Error, "refused")
		s.span.End()
	}
}
