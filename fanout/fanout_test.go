package fanout_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/testkit/mock"
	"github.com/otelsearch/otelsearch/overload"
	"github.com/otelsearch/otelsearch/retry"
)

func TestNewNamesWhatIsWrong(t *testing.T) {
	one := engines{"a": returning()}
	wrapped := must(otelsearch.Wrap("brave", returning(), engine.Describe))
	for _, c := range []struct {
		engines engines
		option  fanout.Option
		want    string
	}{
		{nil, fanout.RequireAll(), "no engines"},
		{engines{"a": nil}, fanout.RequireAll(), `engine "a" is nil`},
		{engines{"": returning()}, fanout.RequireAll(), "engine name"},
		{engines{"Brave": wrapped}, fanout.RequireAll(), `"Brave" was wrapped as "brave"`},
		{engines{"Brave": retry.Wrap(wrapped)}, fanout.RequireAll(), `"Brave" was wrapped as "brave"`},
		{one, nil, "an option is nil"},
		{one, fanout.WithWeights(nil), "weight function is nil"},
		{one, fanout.WithMeterProvider(nil), "meter provider is nil"},
		{one, fanout.WithKey(nil), "key function is nil"},
		{one, fanout.WithTimeout(0), "timeout is 0s"},
		{one, fanout.WithMinWait(-1), "minimum wait is -1ns"},
	} {
		if _, err := fanout.New(c.engines, c.option); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestEnginesAreAskedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, engines{"a": after(time.Second), "b": after(time.Second), "c": after(time.Second)})
		if answer, took := f.timedSearch(); took != time.Second || len(answer.Hits[0].Engines) != 3 {
			t.Errorf("got %+v after %v", answer, took)
		}
	})
}

func TestAnswerSaysWhoIsMissingAndWhy(t *testing.T) {
	captcha := func(engine.Query, engine.Response) engine.Outcome {
		return engine.Outcome{Status: engine.StatusBlocked, Reason: engine.ReasonCaptcha}
	}
	group := must(fanout.New(engines{
		"captcha": must(otelsearch.Wrap("captcha", returning("prove you are human"), captcha)),
		"exits":   engine.Func(func(context.Context, engine.Query) (_ engine.Response, _ error) { runtime.Goexit(); return }),
		"good":    answering(engine.Response{Results: []engine.Result{{URL: "page"}}, Partial: true}, nil),
		"limited": answering(engine.Response{Results: []engine.Result{{URL: "stale"}}}, engine.ErrRateLimited),
		"panics":  engine.Func(func(context.Context, engine.Query) (engine.Response, error) { panic("boom") }),
		"rested":  failing(&engine.RefusedError{Cause: engine.CauseSuspended}),
	}, fanout.WithMinWait(forever)))
	answer, err := group.Search(t.Context(), engine.Query{})
	if err != nil || !slices.Equal(urls(answer), []string{"page"}) || !slices.Equal(answer.Partial, []string{"good"}) {
		t.Fatalf("got %+v, %v", answer, err)
	}
	const want = `[{"Engine":"captcha","Status":"blocked","Reason":"captcha"},{"Engine":"exits","Status":"error","Reason":"panic"},` +
		`{"Engine":"limited","Status":"rate_limited","Reason":""},{"Engine":"panics","Status":"error","Reason":"panic"},` +
		`{"Engine":"rested","Status":"shed","Reason":"","Refusal":{"Cause":"suspended","Reason":"","Until":"0001-01-01T00:00:00Z"}}]`
	if got := string(must(json.Marshal(answer.Missing))); got != want {
		t.Errorf("missing: %s", got)
	}
	if p, ok := errors.AsType[*fanout.PanicError](answer.Missing[3].Err); !ok || p.Value != "boom" || !strings.Contains(string(p.Stack), "fanout_test.go") {
		t.Errorf("the panic became %+v", p)
	}
	for _, cause := range []error{engine.ErrBlocked, engine.ErrRateLimited, engine.ErrRefused} {
		if !errors.Is(answer.Err(), cause) {
			t.Errorf("%v is not in %v", cause, answer.Err())
		}
	}
}

func TestSearchFailsOnlyIfNoneAnsweredOrAllAreRequired(t *testing.T) {
	down := errors.New("down")
	for name, c := range map[string]struct {
		group *fanout.Group
		hits  int
		want  error
	}{
		"one is empty":  {must(fanout.New(engines{"a": failing(down), "b": returning()})), 0, nil},
		"none answered": {must(fanout.New(engines{"a": failing(down), "b": failing(down)})), 0, down},
		"one of all":    {must(fanout.New(engines{"a": failing(down), "b": returning("x")}, fanout.RequireAll())), 1, down},
		"all of all":    {must(fanout.New(engines{"a": returning(), "b": returning("x")}, fanout.RequireAll())), 1, nil},
	} {
		if answer, err := c.group.Search(t.Context(), engine.Query{}); !errors.Is(err, c.want) || len(answer.Hits) != c.hits {
			t.Errorf("%s: got %+v, %v", name, answer, err)
		}
	}
}

func TestWriteErrorUnderstandsASearchThatTheGuardCancelled(t *testing.T) {
	guard := must(overload.New(overload.WithSettings(func(s *overload.Settings) {
		s.Duress.Memory = 1e-9 // always short
		s.Call.Bytes = 1 << 20
	})))
	defer guard.Close()
	greedy := engine.Func(func(ctx context.Context, _ engine.Query) (engine.Response, error) {
		overload.AddBytes(ctx, 2<<20)
		<-ctx.Done()
		return engine.Response{}, ctx.Err()
	})
	f := newFixture(t, engines{"down": failing(errors.New("down")), "greedy": overload.Wrap(guard, "greedy", greedy)}, fanout.WithTimeout(time.Minute))
	answer, err := f.Search(t.Context(), engine.Query{})
	w := httptest.NewRecorder()
	if !overload.WriteError(w, err) || w.Code != http.StatusTooManyRequests || answer.Missing[1].Status != engine.StatusShed {
		t.Errorf("got %d for %v", w.Code, err)
	}
}

func TestCallerWhoGivesUpMakesNoEngineLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, engines{"quick": returning("x"), "slow": after(time.Second)})
		ctx, cancel := context.WithCancelCause(t.Context())
		gone := errors.New("gone")
		time.AfterFunc(10*time.Millisecond, func() { cancel(gone) })
		answer, err := f.Search(ctx, engine.Query{})
		synctest.Wait()
		if err != nil || len(answer.Hits) != 1 || answer.Missing[0].Status != engine.StatusCanceled ||
			!errors.Is(answer.Err(), gone) || !errors.Is(answer.Err(), context.Canceled) {
			t.Errorf("got %+v, %v", answer, err)
		}

		if _, err := f.Search(ctx, engine.Query{}); !errors.Is(err, context.Canceled) {
			t.Errorf("a search after that gave %v", err)
		}
		synctest.Wait()
		if got := f.counters(); got["slow.canceled"] != 1 || got["slow.late"] != 0 || got["quick.ok"] != 1 {
			t.Errorf("the counters are %v", got)
		}
	})
}

func TestCallersDeadlineReturnsWhatHasArrived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, engines{"quick": returning("x"), "slow": after(time.Second)}, fanout.WithMinWait(forever))
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		start := time.Now()
		answer, err := f.Search(ctx, engine.Query{})
		if err != nil || time.Since(start) != 300*time.Millisecond || len(answer.Hits) != 1 || answer.Missing[0].Status != engine.StatusTimeout {
			t.Errorf("got %+v, %v after %v", answer, err, time.Since(start))
		}
	})
}

func TestNegativeLimitIsAnError(t *testing.T) {
	if _, err := newFixture(t, engines{"a": returning("x")}).Search(t.Context(), engine.Query{Limit: -1}); err == nil {
		t.Error("got no error")
	}
}

// A fickle context is cancelled once it has been found alive.
type fickle struct {
	context.Context
	cancel func()
}

func (c fickle) Err() error {
	defer c.cancel()
	return c.Context.Err()
}

func TestClosingDoesNotWaitForACallThatWasNeverStarted(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader()),
			sdkmetric.WithView(func(i sdkmetric.Instrument) (sdkmetric.Stream, bool) { // as kit does
				record.Track(i.Scope.Attributes)
				return sdkmetric.Stream{}, false
			}))
		wrap := func(name string) textEngine {
			return must(otelsearch.Wrap(name, returning("x"), engine.Describe, otelsearch.WithMeterProvider(provider)))
		}
		ctx, cancel := context.WithCancel(t.Context())
		_, _ = must(fanout.New(engines{"a": wrap("a"), "b": wrap("b")})).Search(fickle{ctx, cancel}, engine.Query{})

		closing, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		if err := record.Drain(closing, provider); err != nil {
			t.Error(err)
		}
	})
}
