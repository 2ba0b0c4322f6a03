package fallback_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/mock"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

func TestLateCallIsHedgedAndRunsOn(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		f := newFixture(mock.NewRig(), engines{mock.Changing(after(time.Second), 100*time.Second, after(5*time.Second)), after(100 * ms)})
		for range 100 {
			f.want(t, "a answered in 1s")
		}
		f.want(t, "a late, b answered in 1.16s")
		time.Sleep(5 * time.Second)
		if n := f.Counters(); n["a.ok"] != 101 || n["a.chained.late"] != 1 || n["b.backup.calls"] != 1 {
			t.Errorf("the counters are %v", n)
		}
	})
}

func TestLateEngineStillWinsIfItsAnswerIsTheFirstGoodOne(t *testing.T) {
	for want, backup := range map[string]mock.Engine{"b late": after(forever), "b unaccepted": empty, "b failed": down} {
		mock.Bubble(t, func(t *testing.T) {
			newFixture(mock.NewRig(), engines{after(5 * time.Second), backup}).want(t, want+", a answered in 5s")
		})
	}
}

func TestWithoutHedgingEachCallHasItsTimeoutEvenIfItNeverReturns(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		deaf := mock.Behind(func(context.Context) error { time.Sleep(time.Minute); return nil })
		f := newFixture(mock.NewRig(), engines{deaf, after(forever), after(time.Second)}, fallback.WithoutHedging(), fallback.WithTimeout(2*time.Second))
		f.want(t, "a failed, b failed, c answered in 5s")
		time.Sleep(time.Minute)
		if n := f.Counters(); n["a.timeout"]*n["b.timeout"] != 1 || n["a.ok"] != 0 {
			t.Errorf("the counters are %v", n)
		}
	})
}

func TestHedgesAddUnderATenthInOrdinaryTimes(t *testing.T) {
	for name, latency := range map[string]func() func(*rand.Rand) time.Duration{
		"narrow":      func() func(*rand.Rand) time.Duration { return mock.LogNormal(3*time.Second, 0.1) },
		"long-tailed": func() func(*rand.Rand) time.Duration { return mock.LogNormal(200*ms, 1) },
		"ever slower": func() func(*rand.Rand) time.Duration { // so that the 95th percentile is always behind
			median := 100 * ms
			return func(r *rand.Rand) time.Duration {
				median += median / 400
				return mock.LogNormal(median, 0.3)(r)
			}
		},
	} {
		for _, perSecond := range []float64{0.2, 5, 50} {
			mock.Bubble(t, func(t *testing.T) {
				f := newFixture(mock.NewRig(), engines{mock.Taking(1, latency()), after(300 * ms)})
				searches := len(f.load(t, perSecond, time.Duration(1000/perSecond)*time.Second))
				time.Sleep(time.Second)
				if extra := float64(f.Counters()["b.ok"]) / float64(searches); extra > 0.11 || extra > 0.1 && name != "ever slower" {
					t.Errorf("%s, %v a second: %.3f more calls", name, perSecond, extra)
				}
			})
		}
	}
}

func TestHangsAreHedgedBeyondTheBudget(t *testing.T) {
	for _, share := range []float64{0.2, 1} {
		mock.Bubble(t, func(t *testing.T) {
			healthy := mock.LogNormal(500*ms, 0.3)
			hanging := mock.Taking(2, func(r *rand.Rand) time.Duration {
				if r.Float64() < share {
					return forever
				}
				return healthy(r)
			})
			f := newFixture(mock.NewRig(), engines{mock.Changing(mock.Changing(mock.Taking(1, healthy), time.Minute, hanging), 3*time.Minute, after(500*ms)), after(300 * ms)})
			if calls := f.load(t, 10, 3*time.Minute); mock.Quantile(calls, 0.98) > 1300*ms || mock.Quantile(calls, 1) > 2500*ms {
				t.Errorf("with %v hanging, searches took up to %v", share, mock.Quantile(calls, 1))
			}
			f.load(t, 10, time.Second)
			f.want(t, "a answered in 500ms")
		})
	}
}

func TestImpatientCallersCauseNoHedges(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		f := newFixture(mock.NewRig(), engines{after(time.Second), good})
		f.want(t, "a answered in 1s")
		for range 5 {
			ctx, cancel := context.WithTimeout(t.Context(), 100*ms)
			_, _ = f.Search(ctx, engine.Query{})
			cancel()
		}
		f.want(t, "a answered in 1s")
	})
}

func TestChainDoesNotQueueWhileALaterEngineIsFree(t *testing.T) {
	for _, perSecond := range []float64{4, 40} {
		mock.Bubble(t, func(t *testing.T) {
			f := newFixture(mock.NewGatedRig(t, gate.WithLimits("b", gate.Limits{PerSecond: 1})), engines{spent, after(500 * ms), after(500 * ms)})
			if calls, n := f.load(t, perSecond, time.Minute), f.Counters(); mock.Quantile(calls, 1) > 500*ms || n["b.ok"] < 40 || n["c.backup.calls"] != 0 {
				t.Errorf("%v a second: searches took up to %v, and the counters are %v", perSecond, mock.Quantile(calls, 1), n)
			}
		})
	}
}

func TestChainQueuesWhenNoEngineIsFree(t *testing.T) {
	for name, c := range map[string]struct {
		second mock.Engine
		within time.Duration
	}{"both have a rate": {after(100 * ms), 2500 * ms}, "the second is down": {down, 5500 * ms}} {
		mock.Bubble(t, func(t *testing.T) {
			one := gate.Limits{PerSecond: 1}
			f, start := newFixture(mock.NewGatedRig(t, gate.WithLimits("a", one), gate.WithLimits("b", one)), engines{after(100 * ms), c.second}), time.Now()
			var searches sync.WaitGroup
			for range 4 {
				searches.Go(func() {
					if _, err := f.Search(t.Context(), engine.Query{}); err != nil || time.Since(start) > c.within {
						t.Errorf("%s: got %v after %v", name, err, time.Since(start))
					}
				})
				time.Sleep(ms)
			}
			if searches.Wait(); f.Counters()["a.chained.answered"]+f.Counters()["b.chained.answered"] != 4 || f.Counters()["a.ok"]+f.Counters()["a.rate"] != 4 {
				t.Errorf("%s: the counters are %v", name, f.Counters())
			}
		})
	}
}

func TestHedgeThatIsStillQueuedIsNeverSent(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		f := newFixture(mock.NewGatedRig(t, gate.WithLimits("b", gate.Limits{PerSecond: 0.125})), engines{mock.Changing(down, ms, after(4*time.Second)), good})
		f.want(t, "a failed, b answered in 0s")
		time.Sleep(ms)
		f.want(t, "b refused, a answered in 4s")
		if time.Sleep(time.Minute); f.Counters()["b.ok"] != 1 {
			t.Errorf("the counters are %v", f.Counters())
		}
	})
}

// The backup is down, so that it cannot make up for any answer that the chain loses.
func TestChainDoesNoHarm(t *testing.T) {
	for seed := range uint64(12) {
		s := traffic.Draw(100 + seed)
		var bare, protected traffic.Calls
		mock.Bubble(t, func(*testing.T) { bare = s.Run(traffic.Bare) })
		mock.Bubble(t, func(t *testing.T) {
			protected = s.Run(func(search traffic.Search) traffic.Search {
				rig := mock.NewGatedRig(t)
				rig.Options = append(rig.Options, otelsearch.WithCharge(traffic.Charge[engine.Query]))
				f := newFixture(rig, engines{mock.Behind(search), down}, fallback.WithTimeout(time.Minute))
				return func(ctx context.Context) error {
					_, err := f.Search(ctx, engine.Query{})
					return err
				}
			})
		})
		if kept, of := s.Kept(bare, protected); kept*100 < of*99 {
			t.Errorf("seed %d kept %d of %d answers: %v", s.Load.Seed, kept, of, s)
		}
	}
}

func TestHedgeComesBeforeADeadlineThatTheEngineOftenMisses(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		f := newFixture(mock.NewRig(), engines{mock.Taking(3, mock.LogNormal(700*ms, 0.5)), after(100 * ms)})
		calls := traffic.Load{PerSecond: 7, For: 3 * time.Minute, Seed: 1}.Run([]traffic.Search{func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_, err := f.Search(ctx, engine.Query{})
			return err
		}})
		if failed := calls.Count(func(err error) bool { return err != nil }); failed*16 > len(calls) { // alone, the engine misses a quarter
			t.Errorf("%d of %d searches failed, and the counters are %v", failed, len(calls), f.Counters())
		}
	})
}
