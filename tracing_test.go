package otelsearch_test

import (
	"context"
	"fmt"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
)

func tracing(p sdktrace.SpanProcessor) otelsearch.Option {
	return otelsearch.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(p)))
}

func TestSpanSaysHowTheCallEndedAndNothingPrivate(t *testing.T) {
	for want, search := range map[string]search{
		"{Unset } search.engine.name=e,search.partial=true,search.results=2,search.status=ok": returning(
			engine.Outcome{Results: 2, Partial: true}, nil),
		"{Error } error.type=blocked,search.engine.name=e,search.results=0,search.status=blocked": returning(
			engine.Outcome{}, fmt.Errorf("GET /?key=hunter2: %w", engine.ErrBlocked)),
		"{Error auth} error.type=error,http.response.status_code=401,search.engine.name=e,search.reason=auth,search.results=0,search.status=error": returning(
			engine.Outcome{}, &engine.HTTPError{StatusCode: 401}),
		"{Unset } search.engine.name=e,search.results=0,search.status=canceled":            returning(engine.Outcome{}, context.Canceled),
		"{Error other} error.type=refused,search.engine.name=e,search.refusal.cause=other": returning(engine.Outcome{}, engine.ErrRefused),
	} {
		spans := tracetest.NewSpanRecorder()
		_, _ = newRig(t).wrap(search, tracing(spans)).Search(t.Context(), "private")
		if len(spans.Ended()) != 1 {
			t.Fatalf("%d spans", len(spans.Ended()))
		}
		span := spans.Ended()[0]
		got := fmt.Sprint(span.Status(), " ", new(attribute.NewSet(span.Attributes()...)).Encoded(attribute.DefaultEncoder()))
		if got != want || span.Name() != "search e" || len(span.Events()) > 0 {
			t.Errorf("span %q is %s with events %v, want %s", span.Name(), got, span.Events(), want)
		}
	}
}

func TestEngineRunsInTheSpanThatBecomesTheExemplar(t *testing.T) {
	r := newRig(t)
	var id trace.SpanID
	_, _ = r.wrap(func(ctx context.Context, _ string) (o engine.Outcome, _ error) {
		id = trace.SpanContextFromContext(ctx).SpanID()
		return o, nil
	}, tracing(tracetest.NewSpanRecorder())).Search(t.Context(), "q")

	exemplars := r.data("search.engine.duration").(metricdata.Histogram[float64]).DataPoints[0].Exemplars
	if !id.IsValid() || len(exemplars) != 1 || trace.SpanID(exemplars[0].SpanID) != id {
		t.Errorf("span %v, exemplars %v", id, exemplars)
	}
}

type brokenProcessor struct {
	sdktrace.SpanProcessor
	atStart bool
}

func (p brokenProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) {
	if p.atStart {
		panic("start")
	}
}

func (brokenProcessor) OnEnd(sdktrace.ReadOnlySpan) { panic("end") }

func TestBrokenSpanProcessorHarmsNothing(t *testing.T) {
	r := newRig(t)
	for _, atStart := range []bool{true, false} {
		e := r.wrap(returning(engine.Outcome{Results: 1}, nil), tracing(brokenProcessor{atStart: atStart}))
		if got, err := e.Search(t.Context(), "q"); got.Results != 1 || err != nil {
			t.Errorf("got %v, %v", got, err)
		}
	}
	r.want(counts{"calls ok": 2, "results": 2})
}
