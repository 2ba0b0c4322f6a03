package otelsearch_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/retry"
)

// A fakeGate admits as it is told, and keeps what it hears.
type fakeGate struct {
	admit     func(context.Context) error // nil admits all
	asked     int
	verdicts  []engine.Verdict
	latencies []time.Duration
}

func (g *fakeGate) Admit(ctx context.Context, _ string) (engine.Permit, error) {
	if g.asked++; g.admit != nil {
		if err := g.admit(ctx); err != nil {
			return nil, err
		}
	}
	return g, nil
}

func (g *fakeGate) Done(v engine.Verdict, latency time.Duration) {
	g.verdicts, g.latencies = append(g.verdicts, v), append(g.latencies, latency)
}

func (g *fakeGate) wantHeard(t *testing.T, want ...engine.Verdict) {
	t.Helper()
	if !slices.Equal(g.verdicts, want) {
		t.Errorf("the gate heard %+v, want %+v", g.verdicts, want)
	}
}

func unreached(t *testing.T) search {
	return func(context.Context, string) (o engine.Outcome, _ error) {
		t.Error("the engine was called")
		return o, nil
	}
}

func TestGateHearsEachVerdictOnce(t *testing.T) {
	r, g := newRig(t), new(fakeGate)
	for _, f := range []search{
		returning(engine.Outcome{Results: 1}, nil),
		returning(engine.Outcome{}, &engine.HTTPError{StatusCode: 429, RetryAfter: time.Second}),
		returning(engine.Outcome{Reason: engine.ReasonQuota, RetryAfter: time.Hour}, nil),
		returning(engine.Outcome{}, &engine.RefusedError{Cause: engine.CauseOverload}),
		func(context.Context, string) (engine.Outcome, error) { panic("boom") },
	} {
		func() {
			defer func() { _ = recover() }()
			_, _ = r.wrap(f, otelsearch.WithGate(g)).Search(t.Context(), "q")
		}()
	}
	g.wantHeard(t, engine.Verdict{},
		engine.Verdict{Status: engine.StatusRateLimited, HTTPStatus: 429, RetryAfter: time.Second},
		engine.Verdict{Status: engine.StatusRateLimited, Reason: engine.ReasonQuota, RetryAfter: time.Hour},
		engine.Verdict{Status: engine.StatusShed},
		engine.Verdict{Status: engine.StatusError, Reason: engine.ReasonPanic})
	r.want(counts{
		"calls ok": 1, "results": 1, "calls rate_limited": 2, "failures quota": 1,
		"calls error": 1, "failures panic": 1, "refusals overload": 1,
	})
}

func TestGatesRefusalIsCountedByCauseAndNotRetried(t *testing.T) {
	r, refusal := newRig(t), &engine.RefusedError{Cause: engine.CauseSuspended}
	g := &fakeGate{admit: func(context.Context) error { return refusal }}
	e := retry.Wrap(r.wrap(unreached(t), otelsearch.WithGate(g)), retry.WithRetryIf(func(error) bool { return true }))
	if _, err := e.Search(t.Context(), "q"); !errors.Is(err, refusal) {
		t.Errorf("got %v", err)
	}
	r.want(counts{"refusals suspended": 1})
}

func TestOperatorsSuspensionIsCountedApart(t *testing.T) {
	r := newRig(t)
	_, _ = r.wrap(returning(engine.Outcome{}, &engine.RefusedError{Cause: engine.CauseSuspended, Operator: true})).Search(t.Context(), "q")
	r.want(counts{"refusals suspended": 1, "paused": 1})
}

func TestWaitingForTheGateIsNotTheEnginesLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, g := newRig(t), &fakeGate{admit: func(context.Context) error { time.Sleep(time.Second); return nil }}
		_, _ = r.wrap(func(context.Context, string) (o engine.Outcome, _ error) {
			time.Sleep(time.Millisecond)
			return o, nil
		}, otelsearch.WithGate(g)).Search(t.Context(), "q")
		if micros := r.counts(true)["time"]; micros != 1000 || g.latencies[0] != time.Millisecond {
			t.Errorf("counted %d µs, and the gate heard %v", micros, g.latencies)
		}
	})
}

func TestDeadlineInsideTheGateIsNotTheEnginesFault(t *testing.T) {
	for _, admitted := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r, g := newRig(t), &fakeGate{admit: func(ctx context.Context) error {
				if <-ctx.Done(); admitted {
					return nil
				}
				return ctx.Err()
			}}
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := r.wrap(unreached(t), otelsearch.WithGate(g)).Search(ctx, "q")
			if !engine.IsRefusal(err) || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
			if r.want(counts{"refusals other": 1}); admitted {
				g.wantHeard(t, engine.Verdict{Status: engine.StatusShed})
			}
		})
	}
}

type openGate struct{}

func (g openGate) Admit(context.Context, string) (engine.Permit, error) { return g, nil }
func (openGate) Done(engine.Verdict, time.Duration)                     {}

type brokenPermit struct{}

func (p brokenPermit) Admit(context.Context, string) (engine.Permit, error) { return p, nil }
func (brokenPermit) Done(engine.Verdict, time.Duration)                     { panic("done") }

func TestPanicInAGateHarmsNothing(t *testing.T) {
	r := newRig(t)
	for _, g := range []otelsearch.Gate{&fakeGate{admit: func(context.Context) error { panic("admit") }}, brokenPermit{}} {
		if got, err := r.wrap(returning(engine.Outcome{Results: 1}, nil), otelsearch.WithGate(g)).Search(t.Context(), "q"); got.Results != 1 || err != nil {
			t.Errorf("got %v, %v", got, err)
		}
	}
	r.want(counts{"calls ok": 2, "results": 2})
}

func TestWrappingAgainKeepsEachGateAndTheClassifier(t *testing.T) {
	limited := engine.Verdict{Status: engine.StatusRateLimited}
	classifier := otelsearch.WithClassifier(func(error) engine.Status { return limited.Status })
	for _, outer := range []string{"none", "the same", "another", "another provider"} {
		r, first, second := newRig(t), new(fakeGate), new(fakeGate)
		opts := map[string][]otelsearch.Option{
			"none":             {r.option()},
			"the same":         {r.option(), otelsearch.WithGate(first)},
			"another":          {r.option(), otelsearch.WithGate(second)},
			"another provider": {newRig(t).option(), otelsearch.WithGate(first)},
		}[outer]
		e, _ := otelsearch.Wrap("e", r.wrap(returning(engine.Outcome{}, io.EOF), otelsearch.WithGate(first), classifier), itself, opts...)
		_, _ = e.Search(t.Context(), "q")
		r.want(counts{"calls rate_limited": 1})
		if first.wantHeard(t, limited); outer == "another" {
			second.wantHeard(t, limited)
		}
	}
}

func TestOuterGateHearsThatTheInnerOneRefused(t *testing.T) {
	r, outer := newRig(t), new(fakeGate)
	inner := &fakeGate{admit: func(context.Context) error { return engine.ErrRefused }}
	e, _ := otelsearch.Wrap("e", r.wrap(unreached(t), otelsearch.WithGate(inner)), itself, r.option(), otelsearch.WithGate(outer))
	_, _ = e.Search(t.Context(), "q")
	outer.wantHeard(t, engine.Verdict{Status: engine.StatusShed})
	r.want(counts{"refusals other": 1})
}
