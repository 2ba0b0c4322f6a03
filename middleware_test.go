package otelsearch_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"golang.org/x/sync/errgroup"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/retry"
)

func TestCallIsTimedAndDescribed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		e := r.wrap(func(context.Context, string) (engine.Outcome, error) {
			time.Sleep(1999 * time.Microsecond)
			return engine.Outcome{Results: 4, AvgScore: -0.2509, Partial: true, OffTopic: true}, nil
		})
		for range 2 {
			_, _ = e.Search(t.Context(), "q")
		}
		want := counts{
			"calls ok": 2, "results": 8, "score negative": 500, "flagged partial": 2, "flagged off_topic": 2,
			"time": 3998, "truncated_time": 2,
		}
		if got := r.counts(true); !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		if p := r.data("search.engine.duration").(metricdata.Histogram[float64]).DataPoints[0]; p.Count != 2 || p.Sum != 0.003998 {
			t.Errorf("histogram: %+v", p)
		}
	})
}

func TestResultAndErrorPassThrough(t *testing.T) {
	r := newRig(t)
	half, failure := engine.Outcome{Results: 9}, fmt.Errorf("brave: %w", engine.ErrBlocked)
	if got, err := r.wrap(returning(half, failure)).Search(t.Context(), "q"); got != half || err != failure { //nolint:errorlint // the very same error
		t.Errorf("got %v, %v", got, err)
	}
	r.want(counts{"calls blocked": 1})
}

func TestFailureInsideAnAnswer(t *testing.T) {
	r := newRig(t)
	_, _ = r.wrap(returning(engine.Outcome{Status: engine.StatusTimeout, Results: 2}, nil)).Search(t.Context(), "q")
	_, _ = r.wrap(returning(engine.Outcome{Status: engine.StatusBlocked}, nil)).Search(t.Context(), "q")
	_, _ = r.wrap(returning(engine.Outcome{}, nil)).Search(t.Context(), "q")
	r.want(counts{"calls timeout": 1, "calls blocked": 1, "calls ok": 1, "results": 2, "flagged empty": 1})
}

func TestRefusedCallIsNoQuery(t *testing.T) {
	r := newRig(t)
	_, _ = r.wrap(returning(engine.Outcome{}, fmt.Errorf("busy: %w", engine.ErrRefused))).Search(t.Context(), "q")
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, _ = r.wrap(returning(engine.Outcome{}, errors.Join(engine.ErrRefused, expired.Err()))).Search(expired, "q")
	r.want(counts{"refusals other": 2})
}

func TestEnginePanicIsCountedAndGoesOn(t *testing.T) {
	r := newRig(t)
	func() {
		defer func() {
			if p := recover(); p != "boom" {
				t.Errorf("recovered %v", p)
			}
		}()
		_, _ = r.wrap(func(context.Context, string) (engine.Outcome, error) { panic("boom") }).Search(t.Context(), "q")
	}()
	var wg sync.WaitGroup
	wg.Go(func() {
		_, _ = r.wrap(func(context.Context, string) (o engine.Outcome, _ error) {
			runtime.Goexit()
			return o, nil
		}).Search(t.Context(), "q")
	})
	wg.Wait()
	r.want(counts{"calls error": 2, "failures panic": 2})
}

func TestStuckErrorHandlerDoesNotHoldUpTheSearch(t *testing.T) {
	r, release := newRig(t), make(chan struct{})
	defer close(release)
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) {
		<-release
		panic("and then it panics")
	}))
	_, _ = r.wrap(returning(engine.Outcome{Results: -1}, nil)).Search(t.Context(), "q")
	r.want(counts{"calls ok": 1})
}

func TestPanicInDescribeHarmsNothing(t *testing.T) { synctest.Test(t, panicInDescribe) }

func panicInDescribe(t *testing.T) {
	r := newRig(t)
	answer := engine.Outcome{Results: 1}
	e, _ := otelsearch.Wrap("e", engine.Func(returning(answer, nil)), func(q string, _ engine.Outcome) engine.Outcome { panic(q) }, r.option())
	for range 100 {
		if got, err := e.Search(t.Context(), "private query"); got != answer || err != nil {
			t.Fatalf("got %v, %v", got, err)
		}
	}
	r.want(counts{"calls ok": 100})
	if len(r.reports) != 1 || !strings.Contains(r.reports[0], "describe") || strings.Contains(r.reports[0], "private") {
		t.Errorf("reports: %q", r.reports)
	}
}

func TestClassifier(t *testing.T) {
	r := newRig(t)
	option := otelsearch.WithClassifier(func(err error) engine.Status {
		if errors.Is(err, io.EOF) {
			return engine.StatusRateLimited
		}
		panic("unexpected")
	})
	for _, want := range []error{io.EOF, io.ErrClosedPipe, engine.ErrShed} {
		if _, err := r.wrap(returning(engine.Outcome{}, want), option).Search(t.Context(), "q"); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	r.want(counts{"calls rate_limited": 1, "calls error": 1, "calls shed": 1})
}

func TestSiblingOfAFailedEngineIsCanceled(t *testing.T) {
	arrived := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		<-r.Context().Done()
	}))
	defer server.Close()

	for _, failure := range []error{
		io.EOF, engine.ErrRateLimited, engine.ErrRefused, context.DeadlineExceeded, &callpath.ShedError{Cause: engine.ErrShed},
	} {
		r := newRig(t)
		e := r.wrap(func(ctx context.Context, _ string) (o engine.Outcome, _ error) {
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
			_, err := server.Client().Do(req) //nolint:bodyclose // it never answers
			return o, err
		})
		g, ctx := errgroup.WithContext(t.Context())
		g.Go(func() error { _, err := e.Search(ctx, "q"); return err })
		g.Go(func() error { <-arrived; return failure })
		_ = g.Wait()
		r.want(counts{"calls canceled": 1})
	}
}

func TestEndedContextSaysWhy(t *testing.T) {
	expired, cancel := context.WithTimeoutCause(t.Context(), 0, engine.ErrBlocked)
	defer cancel()
	overloaded, shedIt := context.WithCancelCause(t.Context())
	shedIt(fmt.Errorf("cpu: %w", engine.ErrShed))

	r := newRig(t)
	for _, ctx := range []context.Context{expired, overloaded} {
		for _, err := range []error{ctx.Err(), context.Cause(ctx), engine.ErrRateLimited, io.EOF} {
			_, _ = r.wrap(returning(engine.Outcome{}, fmt.Errorf("wrapped: %w", err))).Search(ctx, "q")
		}
	}
	r.want(counts{"calls timeout": 4, "calls shed": 4})
}

func TestWrappingOnEveryRequestSharesOneRecord(t *testing.T) {
	r := newRig(t)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 2000 {
				_, _ = r.wrap(returning(engine.Outcome{Results: 1}, nil)).Search(t.Context(), "q")
			}
		})
	}
	for range 50 { // a collection never sees half of a call
		if c := r.counts(false); c["calls ok"] != c["results"] {
			t.Errorf("torn snapshot: %v", c)
		}
	}
	wg.Wait()
	r.want(counts{"calls ok": 16000, "results": 16000})
	if points := r.data("search.engine.results").(metricdata.Sum[int64]).DataPoints; len(points) != 1 {
		t.Errorf("%d series", len(points))
	}
}

func TestWrappingTwiceUnderOneNameCountsOnce(t *testing.T) {
	r := newRig(t)
	twice, _ := otelsearch.Wrap("e", r.wrap(returning(engine.Outcome{Results: 1}, nil)), itself, r.option())
	_, _ = twice.Search(t.Context(), "q")
	r.want(counts{"calls ok": 1, "results": 1})
}

func TestUnusedProviderIsCollected(t *testing.T) {
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()))
	if _, err := otelsearch.NewRecorder("e", otelsearch.WithMeterProvider(provider)); err != nil {
		t.Fatal(err)
	}
	gone := weak.Make(provider)
	runtime.GC()
	if gone.Value() != nil {
		t.Error("the provider is still reachable")
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	ok := engine.Func(returning(engine.Outcome{}, nil))
	wrap := func(name string, next engine.Engine[string, engine.Outcome], opts ...otelsearch.Option) error {
		_, err := otelsearch.Wrap(name, next, itself, opts...)
		return err
	}
	_, noDescribe := otelsearch.Wrap("e", ok, nil)
	for want, errs := range map[string][]error{
		"empty":           {wrap("", ok)},
		"128":             {wrap(strings.Repeat("é", 65), ok)},
		"brace":           {wrap("a{", ok), wrap("}", ok)},
		"UTF-8":           {wrap("\xff", ok)},
		"unprintable":     {wrap("a\nb", ok), wrap("\x1b[0m", ok), wrap("\u202e", ok)},
		"engine is nil":   {wrap("e", nil), wrap("e", engine.Func[string, engine.Outcome](nil))},
		"describe":        {noDescribe},
		"option is nil":   {wrap("e", ok, nil)},
		"meter provider":  {wrap("e", ok, otelsearch.WithMeterProvider(nil)), wrap("e", ok, otelsearch.WithMeterProvider((*sdkmetric.MeterProvider)(nil)))},
		"tracer provider": {wrap("e", ok, otelsearch.WithTracerProvider(nil))},
		"gate is nil":     {wrap("e", ok, otelsearch.WithGate(nil)), wrap("e", ok, otelsearch.WithGate((*fakeGate)(nil)))},
		"judge":           {wrap("e", ok, otelsearch.WithJudge(nil))},
		"classifier":      {wrap("e", ok, otelsearch.WithClassifier(nil))},
	} {
		for _, err := range errs {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error about %q", err, want)
			}
		}
	}
	for _, name := range []string{"google images", "a:b.c*[?]", "百度", strings.Repeat("x", 128)} {
		if err := wrap(name, ok, otelsearch.WithMeterProvider(noop.NewMeterProvider())); err != nil {
			t.Error(err)
		}
	}
}

func TestNamesAreLimited(t *testing.T) {
	r := newRig(t)
	for i := range 10_000 {
		if _, err := otelsearch.NewRecorder(fmt.Sprint(i), r.option()); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := otelsearch.NewRecorder("one more", r.option()); err == nil || !strings.Contains(err.Error(), "10000") {
		t.Errorf("got %v", err)
	}
	if _, err := otelsearch.NewRecorder("7", r.option()); err != nil {
		t.Errorf("a known name: %v", err)
	}
}

// inOwnProcess runs the test again alone, and reports whether this is that run.
func inOwnProcess(t *testing.T) bool {
	if os.Getenv("OWN_PROCESS") != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "OWN_PROCESS=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func TestCallDoesNotAllocate(t *testing.T) {
	if !inOwnProcess(t) { // other tests make transports
		return
	}
	r, ctx := newRig(t), t.Context()
	for _, err := range []error{nil, engine.ErrRateLimited, io.EOF, fmt.Errorf("x: %w", &engine.HTTPError{StatusCode: 500})} {
		f := returning(engine.Outcome{Results: 3, AvgScore: 1}, err)
		for _, e := range []searcher{r.wrap(f), retry.Wrap(r.wrap(f, otelsearch.WithGate(openGate{})), retry.WithMaxAttempts(1))} {
			if n := testing.AllocsPerRun(1000, func() { _, _ = e.Search(ctx, "q") }); n != 0 {
				t.Errorf("a call that returns %v allocates %v times", err, n)
			}
		}
	}
}

func TestGlobalProvidersSetAfterWrap(t *testing.T) {
	if !inOwnProcess(t) { // they can be set only once
		return
	}
	r, spans := newRig(t), tracetest.NewSpanRecorder()
	next := engine.Func(returning(engine.Outcome{Results: 1}, nil))
	early, _ := otelsearch.Wrap("e", next, itself)
	_, _ = early.Search(t.Context(), "q")

	otel.SetMeterProvider(r.provider)
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	late, _ := otelsearch.Wrap("e", next, itself)
	_, _ = early.Search(t.Context(), "q")
	_, _ = late.Search(t.Context(), "q")

	r.want(counts{"calls ok": 3, "results": 3})
	if n := len(r.metrics()); n != 8 || len(spans.Ended()) != 2 {
		t.Errorf("%d instruments and %d spans, want 8 and 2", n, len(spans.Ended()))
	}
}
