package fallback_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/internal/testkit/mock"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/retry"
)

var (
	spent    = failing(&engine.RefusedError{Cause: engine.CauseQuota})
	down     = failing(traffic.ErrServer)
	rejects  = failing(&engine.HTTPError{StatusCode: 422})
	panics   = mock.Behind(func(context.Context) error { panic("boom") })
	empty    = returning()
	good     = returning("page")
	optional = fallback.WithoutHedging()
)

func TestNewNamesWhatIsWrong(t *testing.T) {
	for want, c := range map[string]struct {
		engines engines
		option  fallback.Option
	}{
		"no engines":             {nil, optional},
		"engines[1] is nil":      {engines{good, nil}, optional},
		"an option is nil":       {engines{good}, nil},
		"accept function is nil": {engines{good}, fallback.WithAccept(nil)},
		"tracer provider is nil": {engines{good}, fallback.WithTracerProvider(nil)},
		"timeout is 0s":          {engines{good}, fallback.WithTimeout(0)},
	} {
		if _, err := fallback.New(c.engines, c.option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestChainMovesOnAtOnceAndCountsWhy(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		f := newFixture(mock.NewRig(), engines{spent, down, panics, rejects, empty, good, good})
		f.want(t, "a refused, b failed, c failed, d failed, e unaccepted, f answered in 0s")
		n := f.Counters()
		if n["a.chained.refused"]*n["b.chained.failed"]*n["c.chained.failed"]*n["e.chained.unaccepted"]*n["f.chained.answered"] != 1 || n["g.ok"] != 0 {
			t.Errorf("the counters are %v", n)
		}
	})
}

func TestOnlyHardQueriesAreMarkedForTheBackup(t *testing.T) {
	for name, c := range map[string]struct {
		first mock.Engine
		want  int64 // of ten
	}{"refused": {spent, 0}, "down": {down, 0}, "rejected": {rejects, 10}, "empty": {empty, 10}, "late, then stalled": {after(forever), 2}} {
		mock.Bubble(t, func(t *testing.T) {
			f := newFixture(mock.NewRig(), engines{c.first, good})
			for range 10 {
				f.story()
			}
			if n := f.Counters(); n["b.backup.calls"] != c.want || n["b.ok"] != 10 || n["a.backup.calls"] != 0 {
				t.Errorf("%s: the counters are %v", name, n)
			}
		})
	}
}

func TestBestAnswerIsReturnedIfNoneIsAccepted(t *testing.T) {
	// Each engine's answer is its own outcome.
	outcomes := []engine.Outcome{{Status: engine.StatusBlocked, Results: 9}, {}, {Results: 8, OffTopic: true}, {Results: 1}, {Results: 2}, {Results: 2}}
	var chain []engine.Engine[string, engine.Outcome]
	for i, want := range []int{-1, 1, 2, 3, 4, 4} {
		e := engine.Func(func(context.Context, string) (engine.Outcome, error) { return outcomes[i], nil })
		chain = append(chain, must(otelsearch.Wrap(fmt.Sprint(i), e, func(_ string, o engine.Outcome) engine.Outcome { return o }, mock.NewRig().Options...)))
		answer, err := must(fallback.New(chain, fallback.WithAccept(func(o engine.Outcome) bool { return o.Results > 2 && !o.OffTopic }))).Ask(t.Context(), "")
		if answer.Index != want || answer.Accepted || errors.Is(err, engine.ErrBlocked) != (want < 0) || want >= 0 && answer.Result != outcomes[want] {
			t.Errorf("with %d engines, got %+v, %v", i+1, answer, err)
		}
	}
}

func TestErrorJoinsEveryEnginesAndIsARefusalOnlyIfAllAre(t *testing.T) {
	answer, err := newFixture(mock.NewRig(), engines{spent, down, panics}).Ask(t.Context(), engine.Query{})
	p, _ := errors.AsType[*fallback.PanicError](err)
	if engine.IsRefusal(err) || !errors.Is(err, traffic.ErrServer) || p == nil || p.Value != "boom" || answer.Passed[0].Refusal.Cause != engine.CauseQuota {
		t.Errorf("got %+v, %v", answer, err)
	}
	if _, err := newFixture(mock.NewRig(), engines{spent, spent}).Search(t.Context(), engine.Query{}); !engine.IsRefusal(err) {
		t.Errorf("got %v", err)
	}
}

func TestEnginesNeedNotBeWrapped(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		rig := mock.NewRig()
		f := fixture{must(fallback.New(engines{down, empty, mock.Adapter(rig.Wrap("hidden", empty)), good})), rig}
		if f.want(t, "engines[0] failed, engines[1] unaccepted, hidden unaccepted, engines[3] answered in 0s"); f.Counters()["hidden.chained.unaccepted"] != 1 {
			t.Errorf("the counters are %v", f.Counters())
		}
		slice := func(found ...int) engine.Engine[int, []int] {
			return engine.Func(func(context.Context, int) ([]int, error) { return found, nil })
		}
		if answer := must(must(fallback.New([]engine.Engine[int, []int]{slice(), slice(7)})).Ask(t.Context(), 0)); answer.Index != 1 {
			t.Errorf("got %+v", answer)
		}
	})
}

func TestChainComposes(t *testing.T) {
	for _, hide := range []func(mock.Engine) mock.Engine{func(e mock.Engine) mock.Engine { return e }, mock.Adapter} {
		mock.Bubble(t, func(t *testing.T) {
			inner := newFixture(mock.NewRig(), engines{down, empty})
			outer := fixture{must(fallback.New(engines{hide(inner.Chain), inner.Wrap("c", good)})), inner.Rig}
			if outer.want(t, "b unaccepted, c answered in 0s"); outer.Counters()["b.chained.unaccepted"] != 0 || outer.Counters()["c.backup.calls"] != 1 {
				t.Errorf("the counters are %v", outer.Counters())
			}

			limited := newFixture(mock.NewRig(), engines{spent, mock.Changing(failing(engine.ErrRateLimited), ms, good)})
			if _, err := retry.Wrap(hide(limited.Chain)).Search(t.Context(), engine.Query{}); err != nil {
				t.Errorf("under retry, got %v", err)
			}

			whole := newFixture(mock.NewRig(), engines{down, good})
			if must(whole.Wrap("all", hide(whole.Chain)).Search(t.Context(), engine.Query{})); whole.Counters()["all.ok"] != 1 || whole.Counters()["a.error"] != 1 {
				t.Errorf("under Wrap, the counters are %v", whole.Counters())
			}
		})
	}
}

func TestCallerWhoGivesUpEndsEveryCallAndBlamesNoEngine(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		f := newFixture(mock.NewRig(), engines{after(forever), after(forever), good})
		ctx, cancel := context.WithCancelCause(t.Context())
		gone := errors.New("gone")
		time.AfterFunc(4*time.Second, func() { cancel(gone) })
		for range 2 {
			if _, err := f.Search(ctx, engine.Query{}); !errors.Is(err, gone) || !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		}
		synctest.Wait()
		if n := f.Counters(); n["a.canceled"]*n["b.canceled"] != 1 || n["c.ok"]+n["a.chained.failed"]+n["b.chained.late"] != 0 {
			t.Errorf("the counters are %v", n)
		}
	})
}

func TestSpanSaysWhoAnsweredAndWhoWasPassedOver(t *testing.T) {
	spans, rig := tracetest.NewSpanRecorder(), mock.NewRig()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	rig.Options = append(rig.Options, otelsearch.WithTracerProvider(tracers))
	ctx, _ := tracers.Tracer("server").Start(t.Context(), "request")
	must(newFixture(rig, engines{spent, failing(errors.New("key=secret")), good}).Search(ctx, engine.Query{}))

	encode := func(attrs []attribute.KeyValue) string {
		return new(attribute.NewSet(attrs...)).Encoded(attribute.DefaultEncoder())
	}
	ended := spans.Ended()
	chain := ended[3]
	lines := []string{encode(chain.Attributes())}
	for _, event := range chain.Events() {
		lines = append(lines, encode(event.Attributes))
	}
	const want = `search.chain.accepted=true,search.chain.index=2,search.engine.name=c
search.chain.result=refused,search.engine.name=a,search.refusal.cause=quota
search.chain.result=failed,search.engine.name=b,search.status=error`
	if got := strings.Join(lines, "\n"); got != want || ended[0].Parent().SpanID() != chain.SpanContext().SpanID() {
		t.Errorf("got\n%s", got)
	}
}
