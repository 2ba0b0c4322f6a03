package fanout_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/mock"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

type latency = func(*rand.Rand) time.Duration

// oneIn returns a latency that is rare for one call in n, and otherwise usual.
func oneIn(n int, rare, usual latency) latency {
	return func(r *rand.Rand) time.Duration {
		if r.IntN(n) == 0 {
			return rare(r)
		}
		return usual(r)
	}
}

// shapes are some healthy latencies, for engines 0 to 4.
var shapes = map[string]func(engine int) latency{
	"steady":        func(int) latency { return mock.LogNormal(300*ms, 0) },
	"log-normal":    func(int) latency { return mock.LogNormal(20*ms, 0.5) },
	"long-tailed":   func(int) latency { return mock.LogNormal(100*ms, 1) },
	"unequal":       func(e int) latency { return mock.LogNormal(2*ms<<(2*e), 0.3) },
	"slowest hangs": func(e int) latency { return mock.LogNormal(1600*ms>>e, 0.3) },
	"rarely slow":   func(int) latency { return oneIn(50, mock.LogNormal(1500*ms, 0.1), mock.LogNormal(30*ms, 0.2)) },
	"mostly cached": func(int) latency { return oneIn(20, mock.LogNormal(200*ms, 0.3), mock.LogNormal(ms, 0)) },
}

func TestHungEngineCostsLittleAndHealthyOnesLoseLittle(t *testing.T) {
	const searches = 900
	for shape, latency := range shapes {
		for _, perSecond := range []float64{0.5, 20} {
			// measure returns the p99 of the searches after the first third, from which on
			// engine 0 may hang, and the most that any healthy engine lost.
			measure := func(hangs bool) (p99 time.Duration, lost float64) {
				mock.Bubble(t, func(t *testing.T) {
					five := engines{}
					for e := range 5 {
						five[fmt.Sprint(e)] = mock.Taking(uint64(e), latency(e))
					}
					if hangs {
						five["0"] = mock.Changing(five["0"], time.Duration(searches/3/perSecond)*time.Second, after(forever))
					}
					calls, missing := newFixture(t, five).load(perSecond, searches)
					if hangs {
						missing["0"] = 0
					}
					p99, lost = mock.Quantile(calls[len(calls)/3:], 0.99), slices.Max(append(slices.Collect(maps.Values(missing)), 0))
				})
				return p99, lost
			}
			healthy, lost := measure(false)
			hung, lostToo := measure(true)
			report := fmt.Sprintf("%s, %v a second: p99 of %v, %.2f times that with a hung engine; %.2f%% lost",
				shape, perSecond, healthy.Round(ms), float64(hung)/float64(healthy), 100*max(lost, lostToo))
			if t.Log(report); hung > healthy*3/2 || max(lost, lostToo) >= 0.01 {
				t.Error(report)
			}
		}
	}
}

func TestSlowEngineIsWaitedForFromTheFirstSearch(t *testing.T) {
	for _, median := range []time.Duration{time.Second, 2 * time.Second} {
		for _, sigma := range []float64{0, 0.1, 0.3} {
			for _, perSecond := range []float64{0.1, 3, 100} {
				mock.Bubble(t, func(t *testing.T) {
					f := newFixtureOn(t, mock.NewGatedRig(t), engines{
						"a": after(200 * ms), "b": after(200 * ms), "slow": mock.Taking(uint64(perSecond), mock.LogNormal(median, sigma)),
					})
					_, missing := f.load(perSecond, 400)
					if n := f.counters(); missing["slow"] > 0.01 || n["slow.suspended"]+n["slow.canceled"]+n["slow.late"] > 0 {
						t.Errorf("%v, sigma %v, %v a second: it missed %.1f%%, and the counters are %v", median, sigma, perSecond, 100*missing["slow"], n)
					}
				})
			}
		}
	}
}

func TestEngineThatTurnsSlowIsLateOnceAndCountedAsItWas(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		f := newFixture(t, engines{"a": after(10 * ms), "slow": mock.Changing(after(100*ms), 10*time.Second, after(3*time.Second))})
		for range 100 {
			f.search()
		}
		answer, took := f.timedSearch()
		if len(answer.Missing) != 1 || answer.Missing[0].Reason != engine.ReasonLate || !errors.Is(answer.Err(), engine.ErrLate) || took > 150*ms {
			t.Fatalf("got %+v after %v", answer, took)
		}
		time.Sleep(3 * time.Second)
		if answer := f.search(); len(answer.Missing) > 0 || f.counters()["slow.ok"] != 102 {
			t.Errorf("got %+v, and the counters %v", answer, f.counters())
		}
	})
}

func TestSearchIsNeverEmptyWhileACallCouldBringHits(t *testing.T) {
	for name, opts := range map[string][]fanout.Option{"by default": nil, "with a soft timeout": {fanout.WithSoftTimeout(100 * ms)}} {
		mock.Bubble(t, func(t *testing.T) {
			f := newFixture(t, engines{
				"empty": returning(), "down": failing(engine.ErrBlocked), "hung": mock.Changing(after(20*ms), time.Second, after(forever)),
				"slow": mock.Changing(after(20*ms), time.Second, after(2*time.Second)),
			}, opts...)
			for range 60 {
				if answer, took := f.timedSearch(); !found(answer, "page") || took > 2*time.Second {
					t.Fatalf("%s: got %+v after %v", name, answer, took)
				}
			}
		})
	}
}

func TestEngineThatHangsAndReturnsSlowerIsSoonBack(t *testing.T) {
	for _, perSecond := range []float64{0.5, 5, 30} {
		for _, then := range []time.Duration{450 * ms, 3 * time.Second} {
			mock.Bubble(t, func(t *testing.T) {
				f := newFixtureOn(t, mock.NewGatedRig(t), engines{
					"a": after(200 * ms), "b": mock.Changing(mock.Changing(after(300*ms), time.Minute, after(forever)), 2*time.Minute, after(then)),
				})
				start := time.Now()
				f.load(perSecond, int(55*perSecond))
				time.Sleep(time.Minute - time.Since(start))
				if calls, _ := f.load(perSecond, int(59*perSecond)); mock.Quantile(calls, 0.9) > 450*ms || mock.Quantile(calls, 1) > 500*ms {
					t.Errorf("%v a second: during the hang, searches took up to %v", perSecond, mock.Quantile(calls, 1))
				}
				f.load(perSecond, int(30*perSecond))
				if _, missing := f.load(perSecond, 100); missing["b"] > 0 {
					t.Errorf("%v a second, back at %v: it still misses %.0f%%", perSecond, then, 100*missing["b"])
				}
			})
		}
	}
}

func TestEngineThatNeverAnsweredIsWaitedForOnlyUntilItTimesOut(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		f := newFixture(t, engines{"a": after(20 * ms), "hung": after(forever)})
		for i, want := range []time.Duration{5 * time.Second, 5 * time.Second, 20 * ms, 20 * ms} {
			if _, took := f.timedSearch(); took != want {
				t.Errorf("search %d took %v, want %v", i, took, want)
			}
		}
	})
}

func TestCallThatNeverReturnsIsOneTimeout(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		release := make(chan struct{})
		deaf := mock.Behind(func(context.Context) error { <-release; return nil })
		f := newFixtureOn(t, mock.NewGatedRig(t), engines{"a": after(20 * ms), "deaf": deaf}, fanout.WithTimeout(2*time.Second))
		calls, _ := f.load(10, 600)
		time.Sleep(3 * time.Second)
		n := f.counters()
		if n["deaf.timeout"]+n["deaf.suspended"]+n["deaf.saturated"] != int64(len(calls)) || n["deaf.timeout"] > 100 || mock.Quantile(calls, 1) > 2*time.Second {
			t.Errorf("after %d searches, the counters are %v", len(calls), n)
		}
		close(release)
		if synctest.Wait(); !maps.Equal(n, f.counters()) {
			t.Errorf("once the calls returned, the counters went from %v to %v", n, f.counters())
		}
	})
}

func TestCallThatRunsOnEndsAtTheCallersDeadline(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		f := newFixture(t, engines{"a": returning("x"), "hung": after(forever)}, fanout.WithSoftTimeout(100*ms))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		start := time.Now()
		if must(f.Search(ctx, engine.Query{})); time.Since(start) != 100*ms {
			t.Errorf("the search took %v", time.Since(start))
		}
		cancel()
		time.Sleep(899 * ms)
		before := f.counters()
		time.Sleep(2 * ms)
		if n := f.counters(); len(before) >= len(n) || before["hung.timeout"] != 0 || n["hung.timeout"] != 1 {
			t.Errorf("at the deadline, the counters went from %v to %v", before, n)
		}
	})
}

func TestOptionsThatWaitLongerHoldForAStalledEngine(t *testing.T) {
	for want, opt := range map[time.Duration]fanout.Option{time.Second: fanout.WithMinWait(time.Second), 5 * time.Second: fanout.RequireAll()} {
		mock.Bubble(t, func(t *testing.T) {
			f := newFixture(t, engines{"a": returning("x"), "hung": after(forever)}, opt)
			var start time.Time
			for range 4 {
				start = time.Now()
				_, _ = f.Search(t.Context(), engine.Query{})
			}
			if took := time.Since(start); took != want {
				t.Errorf("the search took %v, want %v", took, want)
			}
		})
	}
}

func TestCallWaitsForItsTurnAsLongAsTheSearchWouldAnyway(t *testing.T) {
	for _, own := range []time.Duration{20 * ms, 400 * ms, time.Second} {
		for _, peer := range []time.Duration{400 * ms, time.Second} {
			mock.Bubble(t, func(t *testing.T) {
				rig := mock.NewGatedRig(t, gate.WithLimits("limited", gate.Limits{PerSecond: 5}))
				if _, missing := newFixtureOn(t, rig, engines{"limited": after(own), "peer": after(peer)}).load(1, 1000); missing["limited"] >= 0.01 {
					t.Errorf("at %v beside %v, it missed %.1f%%", own, peer, 100*missing["limited"])
				}
			})
		}
	}
}

func TestOneEnginesDeclaredRateDoesNotSlowTheOthers(t *testing.T) {
	mock.Bubble(t, func(t *testing.T) {
		const perSecond, seconds, offered = 5, 60, 50
		rig := mock.NewGatedRig(t, gate.WithLimits("limited", gate.Limits{PerSecond: perSecond}))
		f := newFixtureOn(t, rig, engines{"a": after(20 * ms), "b": after(30 * ms), "limited": after(20 * ms)})
		f.search()
		calls, missing := f.load(offered, offered*seconds)
		n := f.counters()
		if mock.Quantile(calls[100:], 1) > 70*ms || (1-missing["limited"])*offered < 0.85*perSecond || n["limited.ok"]+n["limited.rate"] != n["a.ok"] {
			t.Errorf("searches took up to %v, %v were missing, and the counters are %v", mock.Quantile(calls[100:], 1), missing, n)
		}
	})
}

func TestSearchWithoutHitsQueuesForATurn(t *testing.T) {
	for _, warm := range []int{0, 50} {
		mock.Bubble(t, func(t *testing.T) {
			one := gate.Limits{PerSecond: 1}
			f := newFixtureOn(t, mock.NewGatedRig(t, gate.WithLimits("a", one), gate.WithLimits("b", one)), engines{"a": after(100 * ms), "b": after(300 * ms)})
			for range warm {
				f.search()
				time.Sleep(2 * time.Second)
			}
			var searches sync.WaitGroup
			for range 4 {
				searches.Go(func() {
					if answer := f.search(); !found(answer, "page") {
						t.Errorf("after %d searches, got %+v", warm, answer)
					}
				})
			}
			searches.Wait()
			time.Sleep(time.Minute)
			if n, want := f.counters(), int64(warm+4); n["a.ok"]+n["a.rate"] != want || n["b.ok"]+n["b.rate"] != want {
				t.Errorf("after %d searches, the counters are %v", want, n)
			}
		})
	}
}

func TestFanOutDoesNoHarm(t *testing.T) {
	for seed := range uint64(12) {
		s := traffic.Draw(seed)
		var bare, protected traffic.Calls
		mock.Bubble(t, func(*testing.T) { bare = s.Run(traffic.Bare) })
		mock.Bubble(t, func(t *testing.T) {
			protected = s.Run(func(search traffic.Search) traffic.Search {
				rig := mock.NewGatedRig(t)
				rig.Options = append(rig.Options, otelsearch.WithCharge(traffic.Charge[engine.Query]))
				f := newFixtureOn(t, rig, engines{"drawn": mock.Behind(search), "quick": after(ms)}, fanout.WithTimeout(time.Minute))
				return func(ctx context.Context) error {
					answer, _ := f.Search(ctx, engine.Query{})
					return answer.Err()
				}
			})
		})
		if kept, of := s.Kept(bare, protected); kept*100 < of*99 {
			t.Errorf("seed %d kept %d of %d answers: %v", seed, kept, of, s)
		}
	}
}
