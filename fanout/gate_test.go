package fanout_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/gate"
)

func TestOneEnginesDeclaredRateDoesNotSlowTheOthers(t *testing.T) {
	t.Setenv("VALKEY_URL", "")
	synctest.Test(t, func(t *testing.T) {
		const perSecond, seconds, offered = 5, 60, 50
		g := must(gate.New(gate.WithLimits("limited", gate.Limits{PerSecond: perSecond})))
		defer g.Close()
		f := newFixtureWith(t, engines{"a": after(20 * ms), "b": after(30 * ms), "limited": after(20 * ms)}, []otelsearch.Option{otelsearch.WithGate(g)})
		var wg sync.WaitGroup
		r := rand.New(rand.NewPCG(5, 6))
		for start := time.Now(); time.Since(start) < seconds*time.Second; time.Sleep(time.Duration(r.ExpFloat64() * float64(time.Second) / offered)) {
			wg.Go(func() {
				if _, took := f.timedSearch(); took > 70*ms {
					t.Errorf("a search took %v", took)
				}
			})
		}
		wg.Wait()
		n := f.counters()
		if n["limited.ok"] < 0.9*perSecond*seconds || n["limited.ok"]+n["limited.rate"] != n["a.ok"] {
			t.Errorf("the counters are %v", n)
		}
	})
}

func TestGateCostsHealthyEnginesNoAnswersAndSparesAHungOne(t *testing.T) {
	for shape, latency := range latencies {
		synctest.Test(t, func(t *testing.T) {
			const searches = 2000
			g := must(gate.New(gate.WithURL(""), gate.WithLogger(slog.New(slog.DiscardHandler))))
			defer g.Close()
			var mu sync.Mutex
			five, start := engines{}, time.Now()
			for e := range 5 {
				r := rand.New(rand.NewPCG(7, uint64(e))) // a shared one would be drawn from in the scheduler's order
				five[fmt.Sprint(e)] = taking(func() time.Duration {
					mu.Lock()
					defer mu.Unlock()
					if now := time.Since(start); e == 0 && now > 10*time.Second && now < 25*time.Second {
						return forever
					}
					return latency(e, r)
				})
			}
			f := newFixtureWith(t, five, []otelsearch.Option{otelsearch.WithGate(g)})
			var wg sync.WaitGroup
			for range searches {
				wg.Go(func() { f.search() })
				time.Sleep(20 * ms)
			}
			wg.Wait()
			synctest.Wait()
			n := f.counters() // engine 0 hung for 750 searches, after 500
			if least := min(n["1.ok"], n["2.ok"], n["3.ok"], n["4.ok"]); least < 0.98*searches || n["0.late"] > 250 || n["0.ok"] < 850 {
				t.Errorf("%s: the counters are %v", shape, n)
			}
		})
	}
}
