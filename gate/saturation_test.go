package gate_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

func TestASaturatedEngineGivesItsCapacity(t *testing.T) {
	for _, c := range []struct {
		replicas, workers int
		service           traffic.Latency
	}{
		{1, 1, traffic.Latency{Median: 50 * ms, Sigma: 0.3}},
		{1, 10, traffic.Latency{Median: 200 * ms, Sigma: 0.3}},
		{1, 32, traffic.Latency{Median: 400 * ms}},
		{3, 4, traffic.Latency{Median: 40 * ms}},
		{3, 10, traffic.Latency{Median: 100 * ms, Sigma: 0.5}},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const length = 20 * time.Second
				capacity := float64(c.workers) / c.service.Mean().Seconds()
				replicas := virtualFleet(t, c.replicas, traffic.Queue(c.workers, c.service, 1))
				calls := traffic.Load{PerSecond: 3 * capacity, For: length, Deadline: time.Second}.Run(replicas)
				if share := float64(calls.Answered(0, length)) / capacity / length.Seconds(); share < 0.9 {
					t.Errorf("it gave %.0f%% of its capacity", 100*share)
				}
				calls = traffic.Load{PerSecond: capacity / 2, For: 5 * time.Second, Deadline: time.Second}.Run(replicas)
				if last := calls.Last(refused); last > 2*time.Second {
					t.Errorf("calls were refused %v after the load had gone", last)
				}
			})
		})
	}
}

// With so little time to spare, the queue is past the deadline before any answer can show it.
func TestASlowEngineRecoversFromItsFirstQueue(t *testing.T) {
	for _, service := range []traffic.Latency{{Median: 650 * ms}, {Median: 400 * ms, Sigma: 0.6}} {
		synctest.Test(t, func(t *testing.T) {
			capacity := 32 / service.Mean().Seconds()
			calls := traffic.Load{PerSecond: 3 * capacity, For: 30 * time.Second, Deadline: time.Second}.Run(virtualFleet(t, 1, traffic.Queue(32, service, 1)))
			if share := float64(calls.Answered(10*time.Second, 30*time.Second)) / capacity / 20; share < 0.8 {
				t.Errorf("%v: it gave %.0f%% of its capacity", service, 100*share)
			}
		})
	}
}

func TestAQuietReplicaHeedsAnothersWarningOfAQueue(t *testing.T) {
	for _, latency := range []time.Duration{40 * ms, 600 * ms} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := traffic.VirtualValkey(t)
			busy := fleet(t, 1, traffic.Queue(4, traffic.Latency{Median: 40 * ms}, 1), gate.WithClient(client))
			path := &traffic.Outage{Up: traffic.After(40*ms, nil), Down: traffic.After(latency, nil), From: time.Second, To: time.Hour}
			quiet := fleet(t, 1, path.Search, gate.WithClient(client))
			path.Start = time.Now()
			_ = within(time.Second, quiet[0])
			traffic.Load{PerSecond: 300, For: time.Second, Deadline: time.Second}.Run(busy)
			_ = within(time.Second, quiet[0])
			burst := traffic.Load{PerSecond: 1e4, For: ms, Deadline: time.Second}.Run(quiet)
			if limited := burst.Count(refused) > 0; limited != (latency > 40*ms) {
				t.Errorf("after one answer in %v, %d of %d calls were refused", latency, burst.Count(refused), len(burst))
			}
		})
	}
}

func TestSaturationIsFoundWhenOnlyTheClientHasATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := traffic.Queue(4, traffic.Latency{Median: 40 * ms}, 1)
		replicas := virtualFleet(t, 1, func(context.Context) error { return within(time.Second, queue) })
		calls := traffic.Load{PerSecond: 300, For: 20 * time.Second}.Run(replicas)
		if n := calls.Answered(10*time.Second, 20*time.Second); n < 900 {
			t.Errorf("it gave %d answers of 1,000", n)
		}
	})
}

func TestCallersWithNoDeadlineMayQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := traffic.Load{PerSecond: 300, For: 10 * time.Second}.Run(virtualFleet(t, 1, traffic.Queue(4, traffic.Latency{Median: 40 * ms}, 1)))
		if n := calls.Count(refused); n > 0 {
			t.Errorf("%d calls were refused, though all would have been answered", n)
		}
	})
}

func TestAnEngineThatSlowsOrPausesIsRefusedNothing(t *testing.T) {
	up := traffic.Healthy(quick, 0.02, 1)
	for kind, makeOutage := range map[string]func(start time.Time) *traffic.Outage{
		"slower": func(start time.Time) *traffic.Outage {
			return &traffic.Outage{Up: up, Down: traffic.Healthy(traffic.Latency{Median: 500 * ms, Sigma: 0.2}, 0.02, 1), Start: start, From: 3 * time.Second, To: time.Hour}
		},
		"a pause": func(start time.Time) *traffic.Outage {
			const end = 3600 * ms
			return &traffic.Outage{Up: up, Start: start, From: 3 * time.Second, To: end, Down: func(ctx context.Context) error {
				return traffic.Sleep(ctx, end-time.Since(start))
			}}
		},
	} {
		for _, perSecond := range []float64{20, 300} {
			synctest.Test(t, func(t *testing.T) {
				search := through(t, newGate(t), makeOutage(time.Now()).Search)
				calls := traffic.Load{PerSecond: perSecond, For: 10 * time.Second, Deadline: time.Second}.Run([]traffic.Search{search})
				if n := calls.Count(refused); n > 0 {
					t.Errorf("%s at %v a second: %d calls were refused", kind, perSecond, n)
				}
			})
		}
	}
}

func TestAnEngineThatSlowsWhileLimitedIsNotStarved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		engine := &traffic.Outage{
			Down: traffic.Queue(4, traffic.Latency{Median: 40 * ms}, 1), Start: time.Now(), To: 5 * time.Second,
			Up: traffic.Healthy(traffic.Latency{Median: 600 * ms, Sigma: 0.1}, 0, 1),
		}
		calls := traffic.Load{PerSecond: 200, For: 30 * time.Second, Deadline: time.Second}.Run(virtualFleet(t, 1, engine.Search))
		if last := calls.Last(refused); last < time.Second || last > 20*time.Second {
			t.Errorf("the last refusal was at %v", last)
		}
	})
}

func TestAHungEngineIsSparedThoughItsCallersCancel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := &traffic.Outage{Up: traffic.Healthy(quick, 0, 1), Down: traffic.Hang, Start: time.Now(), From: 2 * time.Second, To: 32 * time.Second}
		search := through(t, newGate(t), outage.Search)
		calls := traffic.Load{PerSecond: 20, For: 50 * time.Second}.Run([]traffic.Search{func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			defer time.AfterFunc(time.Second, cancel).Stop()
			return search(ctx)
		}})
		if wasted, back := outage.Wasted.Load(), calls.Last(refused)-outage.To; wasted > 60 || back > 10*time.Second {
			t.Errorf("%d of 600 calls reached it, and traffic was back after %v", wasted, back)
		}
	})
}
