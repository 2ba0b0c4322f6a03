package fanout_test

import (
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
