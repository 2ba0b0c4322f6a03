package fanout_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
)

const ms = time.Millisecond

func logNormal(median time.Duration, sigma float64, r *rand.Rand) time.Duration {
	return time.Duration(float64(median) * math.Exp(sigma*r.NormFloat64()))
}

// latencies are some shapes of a healthy engine's latency, for engines 0 to 4.
var latencies = map[string]func(engine int, r *rand.Rand) time.Duration{
	"steady":      func(int, *rand.Rand) time.Duration { return 5 * ms },
	"log-normal":  func(_ int, r *rand.Rand) time.Duration { return logNormal(20*ms, 0.5, r) },
	"long-tailed": func(_ int, r *rand.Rand) time.Duration { return logNormal(100*ms, 1, r) },
	"unequal":     func(e int, r *rand.Rand) time.Duration { return logNormal(2*ms<<(2*e), 0.3, r) },
	"rarely slow": func(_ int, r *rand.Rand) time.Duration {
		if r.IntN(50) > 0 {
			return logNormal(30*ms, 0.2, r)
		}
		return logNormal(1500*ms, 0.1, r)
	},
	"mostly cached": func(_ int, r *rand.Rand) time.Duration {
		if r.IntN(20) > 0 {
			return ms
		}
		return logNormal(200*ms, 0.3, r)
	},
}

// measure runs 2,000 searches on a new group of five, in which engine 0 hangs
// when hangs says so. It returns their p99, and the largest share of its answers
// that another engine lost.
func measure(t *testing.T, latency func(int, *rand.Rand) time.Duration, clients int, hangs func(call int) bool) (p99 time.Duration, lost float64) {
	const searches = 2000
	var mu sync.Mutex
	var took []time.Duration
	missing := map[string]int{}
	synctest.Test(t, func(t *testing.T) {
		five := engines{}
		for e := range 5 {
			r, calls := rand.New(rand.NewPCG(1, uint64(e))), 0
			five[fmt.Sprint(e)] = taking(func() time.Duration {
				mu.Lock()
				defer mu.Unlock()
				if calls++; e == 0 && hangs(calls) {
					return forever
				}
				return latency(e, r)
			})
		}
		f := newFixture(t, five)
		var wg sync.WaitGroup
		for range clients {
			wg.Go(func() {
				for range searches / clients {
					answer, d := f.timedSearch()
					mu.Lock()
					took = append(took, d)
					for _, m := range answer.Missing {
						missing[m.Engine]++
					}
					mu.Unlock()
				}
			})
		}
		wg.Wait()
	})
	slices.Sort(took)
	return took[searches*99/100], float64(max(missing["1"], missing["2"], missing["3"], missing["4"])) / searches
}

func TestHungEngineCostsLittleAndHealthyOnesLoseLittle(t *testing.T) {
	for shape, latency := range latencies {
		healthy, lost := measure(t, latency, 1, func(int) bool { return false })
		t.Logf("%s: healthy, p99 %v; %.2f%% lost", shape, healthy.Round(ms), 100*lost)
		if lost >= 0.01 {
			t.Errorf("%s: a healthy engine lost %.2f%% of its answers", shape, 100*lost)
		}
		for _, from := range []int{0, 500} {
			p99, lost := measure(t, latency, 1, func(call int) bool { return call > from })
			t.Logf("%s: hung from search %d, p99 %.2f times that; %.2f%% lost", shape, from, float64(p99)/float64(healthy), 100*lost)
			if p99 > 2*healthy || lost >= 0.01 {
				t.Errorf("%s: with an engine hung from search %d, the p99 is %v against %v, and %.2f%% are lost", shape, from, p99, healthy, 100*lost)
			}
		}
	}
}

func TestConcurrentSearchesDoNotAllWaitForAHungEngine(t *testing.T) {
	healthy, _ := measure(t, latencies["log-normal"], 50, func(int) bool { return false })
	if p99, lost := measure(t, latencies["log-normal"], 50, func(int) bool { return true }); p99 > 2*healthy || lost >= 0.01 {
		t.Errorf("the p99 is %v against %v, and %.2f%% are lost", p99, healthy, 100*lost)
	}
}

func TestStragglerIsRecordedAsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, engines{"a": after(10 * ms), "b": after(20 * ms), "hung": after(forever)})
		answer, took := f.timedSearch()
		synctest.Wait()
		if took >= time.Second || len(answer.Missing) != 1 || answer.Missing[0].Reason != engine.ReasonLate {
			t.Errorf("got %+v after %v", answer, took)
		}
		if got := f.counters(); got["hung.timeout"] != 1 || got["hung.late"] != 1 || got["hung.canceled"] != 0 {
			t.Errorf("the counters are %v", got)
		}
	})
}

func TestEngineThatIsMerelySlowIsWaitedForAgain(t *testing.T) {
	for name, c := range map[string]struct {
		before  int // searches in which it is quick
		latency time.Duration
		pause   time.Duration // between searches
		maxLost int
	}{
		"slow from the start":       {0, 500 * ms, 0, 0},
		"very slow from the start":  {0, 1500 * ms, 0, 200},
		"the same on a quiet site":  {0, 1500 * ms, 10 * time.Second, 3},
		"turns slow":                {50, 500 * ms, 0, 0},
		"turns very slow":           {50, 1500 * ms, 0, 200},
		"very slow on a quiet site": {50, 1500 * ms, time.Minute, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			searches, lost := 0, 0
			f := newFixture(t, engines{"a": after(10 * ms), "b": after(10 * ms), "slow": engine.Func(func(ctx context.Context, q engine.Query) (engine.Response, error) {
				if searches < c.before {
					return after(10*ms).Search(ctx, q)
				}
				return after(c.latency).Search(ctx, q)
			})})
			for ; searches < 500; searches++ {
				lost += len(f.search().Missing)
				synctest.Wait()
				time.Sleep(c.pause)
			}
			if lost > c.maxLost {
				t.Errorf("%s: %d answers were lost, want at most %d", name, lost, c.maxLost)
			}
		})
	}
}

func TestEngineThatTakesSecondsNeverSetsThePace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, engines{"a": after(20 * ms), "b": after(30 * ms), "straggler": after(3 * time.Second)})
		slow := 0
		for range 1000 {
			if _, took := f.timedSearch(); took > 2*time.Second {
				t.Fatalf("a search took %v", took)
			} else if took > 60*ms {
				slow++
			}
		}
		if slow > 5 {
			t.Errorf("%d searches of 1,000 waited for it", slow)
		}
	})
}

func TestNoEngineIsCutOff(t *testing.T) {
	slow := after(4 * time.Second)
	for when, c := range map[string]struct {
		engines engines
		options []fanout.Option
	}{
		"while none has answered":   {engines{"a": failing(engine.ErrBlocked), "slow": slow}, nil},
		"while most are still busy": {engines{"cache": returning("x"), "slow": slow, "slow too": slow}, nil},
		"within the minimum wait":   {engines{"a": returning("x"), "slow": slow}, []fanout.Option{fanout.WithMinWait(forever)}},
		"when all are required":     {engines{"a": returning("x"), "slow": slow}, []fanout.Option{fanout.RequireAll()}},
	} {
		synctest.Test(t, func(t *testing.T) {
			if answer := newFixture(t, c.engines, c.options...).search(); !slices.Contains(urls(answer), "page") {
				t.Errorf("%s: got %+v", when, answer)
			}
		})
	}
}
