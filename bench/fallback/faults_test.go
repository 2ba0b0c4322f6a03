package fallback

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

const (
	ms         = time.Millisecond
	deadline   = 8 * time.Second
	healthyFor = 4 * time.Minute
)

// lineups are the median latencies of three engines, from those of real search APIs.
var lineups = [][3]time.Duration{{340 * ms, 740 * ms, 1210 * ms}, {1210 * ms, 740 * ms, 340 * ms}, {740 * ms, 1210 * ms, 2000 * ms}}

// answer is an engine's answer to a search at a time. Every policy meets the same
// latency and the same luck. Minutes 0 to 4 are healthy, and the faults follow.
func answer(ctx context.Context, e int, median time.Duration, number int, now time.Duration) ([]string, error) {
	r := rand.New(rand.NewPCG(uint64(number), uint64(e)))
	takes, luck := time.Duration(float64(median)*math.Exp(0.4*r.NormFloat64())), r.Float64()
	during := func(from, to float64) bool { return now.Minutes() >= from && now.Minutes() < to }
	switch {
	case e == 0 && during(4, 5), e == 1 && during(16, 16.5), during(6, 9) && luck < 0.05:
		return nil, traffic.Hang(ctx)
	case e == 0 && during(10, 11):
		return nil, traffic.After(50*ms, &engine.HTTPError{StatusCode: 503})(ctx)
	case e == 0 && during(12, 14) && luck < 0.2:
		return nil, traffic.Sleep(ctx, takes)
	case e == 0 && during(15, 18):
		return nil, traffic.After(50*ms, &engine.HTTPError{StatusCode: 402})(ctx)
	}
	if err := traffic.Sleep(ctx, takes); err != nil {
		return nil, err
	}
	return []string{fmt.Sprint(e)}, nil
}

type figures struct {
	bad     float64 // the percentage of searches that failed, were empty or took half of the deadline
	healthy float64 // calls for each search, before the faults
	first   float64 // the percentage of those searches that the first engine answered
}

func (f figures) String() string {
	return fmt.Sprintf("%5.2f%% bad, when healthy %.3f calls and %3.0f%% by the first", f.bad, f.healthy, f.first)
}

func measure(t *testing.T, lineup [3]time.Duration, p policy) (f figures) {
	synctest.Test(t, func(t *testing.T) {
		var healthyCalls, byFirst, searches atomic.Int64
		var engines []searcher
		start := time.Now()
		for e, median := range lineup {
			engines = append(engines, engine.Func(func(ctx context.Context, number int) ([]string, error) {
				if time.Since(start) < healthyFor {
					healthyCalls.Add(1)
				}
				return answer(ctx, e, median, number, time.Since(start))
			}))
		}
		chain := p(t, engines)
		all := traffic.Load{PerSecond: 8, For: 18 * time.Minute, Deadline: deadline, Seed: 1}.Run([]traffic.Search{func(ctx context.Context) error {
			number, healthy := int(searches.Add(1)), time.Since(start) < healthyFor
			results, err := chain.Search(context.WithValue(ctx, numberKey{}, number), number)
			if err == nil && len(results) == 0 {
				return traffic.ErrServer
			}
			if healthy && err == nil && results[0] == "0" {
				byFirst.Add(1)
			}
			return err
		}})
		time.Sleep(deadline)
		var bad, healthy float64
		for _, c := range all {
			if c.Err != nil || c.Took >= deadline/2 {
				bad++
			}
			if c.At < healthyFor {
				healthy++
			}
		}
		f = figures{100 * bad / float64(len(all)), float64(healthyCalls.Load()) / healthy, 100 * float64(byFirst.Load()) / healthy}
	})
	return f
}

// The peer's settings are the best of a grid, chosen in hindsight on the same searches.
// It may make 1.1 calls for a healthy search, and with hedging as many as the chain.
// A timeout so short that it sends a tenth of those searches to a backup is ruled out.
func TestThroughFaults(t *testing.T) {
	for _, lineup := range lineups {
		chain := measure(t, lineup, ours(true))
		t.Logf("medians of %v", lineup)
		t.Logf("  %v: fallback and the gate", chain)
		t.Logf("  %v: fallback alone", measure(t, lineup, ours(false)))
		t.Logf("  %v: fallback and the gate, without hedging", measure(t, lineup, ours(true, fallback.WithoutHedging())))

		best := func(peers []peer, mostCalls float64) (best figures, settings peer) {
			best.bad = 100
			for _, p := range peers {
				if f := measure(t, lineup, p.chain); f.bad < best.bad && f.healthy <= mostCalls && f.first >= 90 {
					best, settings = f, p
				}
			}
			t.Logf("  %v: failsafe-go, %v", best, settings)
			return best, settings
		}
		var plain, hedged []peer
		for _, failures := range []uint{3, 5} {
			for _, open := range []time.Duration{5 * time.Second, 30 * time.Second} {
				for timeout := time.Second; timeout <= 4*time.Second; timeout += 500 * ms {
					plain = append(plain, peer{timeout, 0, failures, open})
				}
			}
		}
		breakers, settings := best(plain, 1.1)
		for _, settings.timeout = range []time.Duration{2 * time.Second, 3 * time.Second, 4 * time.Second, 6 * time.Second} {
			for tenths := range time.Duration(8) {
				settings.hedge = lineup[0] * (18 + tenths) / 10
				hedged = append(hedged, settings)
			}
		}
		hedges, _ := best(hedged, chain.healthy+0.005)
		t.Logf("  bad searches: %.2f of the breakers', and %.2f of the hedge policy's", chain.bad/breakers.bad, chain.bad/hedges.bad)
		if chain.healthy > 1.1 {
			t.Errorf("a healthy search takes %.3f calls", chain.healthy)
		}
	}
}
