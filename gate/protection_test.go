package gate_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

func TestFewCallsReachAnOutageAndTrafficSoonReturns(t *testing.T) {
	// The bounds are three quarters of what gobreaker lets through on 12 replicas; see bench/gate.
	for most, down := range map[int64]traffic.Search{152: traffic.After(5*ms, traffic.ErrServer), 183: traffic.Hang} {
		bubble(t, most, func(t *testing.T) {
			outage := during(10*time.Second, 70*time.Second, down)
			calls := load(60, 90*time.Second).Run(virtualFleet(t, 12, outage.Search))
			if wasted, back := outage.Wasted.Load(), calls.Last(refused)-outage.To; wasted > most || back > 10*time.Second {
				t.Errorf("%d calls reached the outage, and traffic was back after %v", wasted, back)
			}
		})
	}
}

func TestTrafficIsBackWithinAFifthOfAnyOutage(t *testing.T) {
	for length := 3 * time.Second; length < 10*minute; length += length / 2 {
		synctest.Test(t, func(t *testing.T) {
			calls := load(10, length+30*time.Second).Run(virtualFleet(t, 1, during(0, length, traffic.After(ms, traffic.ErrServer)).Search))
			if last := calls.Last(refused); last == 0 || last-length > min(length/5, 8*time.Second)+500*ms {
				t.Errorf("after an outage of %v, the last refusal was at %v", length, last)
			}
		})
	}
}

func TestRestsStartShortAndGrowToSuitTheReason(t *testing.T) {
	for err, longest := range map[error]time.Duration{
		status(500): 8 * time.Second, status(429): 8 * time.Second, status(401): 2 * minute, status(402): 2 * minute, errCaptcha: 2 * minute,
	} {
		bubble(t, err, func(t *testing.T) {
			search := through(t, newGate(t), (&mock{err: err}).search)
			var rests []time.Duration
			for range 40 {
				refusedWith := untilRefused(t, search)
				r := refusal(t, refusedWith, engine.CauseSuspended)
				if rests = append(rests, time.Until(r.Until)+10*ms); r.Reason != engine.Judge(err).Reason || r.Account != "" || r.Asked {
					t.Fatalf("got %+v", r)
				}
				time.Sleep(time.Until(r.Until))
			}
			if rests[0] != 500*ms || rests[39] != longest {
				t.Errorf("the rests were %v", rests)
			}
		})
	}
}

func TestANamedWaitCostsOneCallForEachReplica(t *testing.T) {
	for code, most := range map[int]int64{429: 5, 503: 20} { // a 503 must be repeated, and then meet a trial
		bubble(t, code, func(t *testing.T) {
			outage := during(5*time.Second, 35*time.Second, nil)
			outage.Down = func(context.Context) error {
				return &engine.HTTPError{StatusCode: code, Status: engine.StatusRateLimited, RetryAfter: outage.To - time.Since(outage.Start)}
			}
			calls := load(60, 40*time.Second).Run(virtualFleet(t, 5, outage.Search))
			if wasted, last := outage.Wasted.Load(), calls.Last(refused); wasted > most || last > outage.To {
				t.Errorf("%d calls reached the engine, and the last refusal was at %v", wasted, last)
			}
		})
	}
}

func TestAnOldSuspensionRefusesNoBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		search := through(t, newGate(t), during(0, 10*time.Second, traffic.After(ms, traffic.ErrServer)).Search)
		_ = untilRefused(t, search)
		time.Sleep(minute)
		if err := together(50, func() error { return within(time.Second, search) }); err != nil {
			t.Error(err)
		}
	})
}

func TestIdleHoursDoNotLengthenARest(t *testing.T) {
	for _, err := range []error{status(403), retryAfter(time.Second)} {
		bubble(t, err, func(t *testing.T) {
			m := &mock{err: err}
			replicas := virtualFleet(t, 1, m.search)
			_ = untilRefused(t, replicas...)
			time.Sleep(3 * time.Hour)
			m.set(status(403))
			time.AfterFunc(2*time.Second, func() { m.set(nil) })
			if last := load(10, 3*minute).Run(replicas).Last(refused); last > 5*time.Second {
				t.Errorf("after a ban of 2 s, the last refusal was at %v", last)
			}
		})
	}
}

func TestASaturatedEngineGivesItsCapacity(t *testing.T) {
	for _, c := range []struct {
		replicas, workers int
		service           traffic.Latency
		overload          float64
	}{
		{1, 1, traffic.Latency{Median: 50 * ms, Sigma: 0.3}, 3},
		{1, 10, traffic.Latency{Median: 250 * ms}, 2},
		{3, 2, traffic.Latency{Median: 50 * ms}, 5},
		{12, 12, traffic.Latency{Median: 240 * ms, Sigma: 0.3}, 3},
		{20, 4, traffic.Latency{Median: 100 * ms, Sigma: 0.6}, 2},
	} {
		bubble(t, c, func(t *testing.T) {
			capacity := float64(c.workers) / c.service.Mean().Seconds()
			replicas := virtualFleet(t, c.replicas, traffic.Queue(c.workers, c.service, 1))
			if share := float64(load(c.overload*capacity, 2*minute).Run(replicas).Answered(0, 2*minute)) / capacity / 120; share < 0.9 {
				t.Errorf("it gave %.0f%% of its capacity", 100*share)
			}
			if last := load(capacity/2, 30*time.Second).Run(replicas).Last(refused); last > 15*time.Second {
				t.Errorf("calls were refused %v after the load had gone", last)
			}
		})
	}
}

func TestSaturationIsFoundWhenOnlyTheClientHasATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := traffic.Queue(2, traffic.Latency{Median: 40 * ms}, 1)
		replicas := virtualFleet(t, 1, func(context.Context) error { return within(time.Second, queue) })
		if n := (traffic.Load{PerSecond: 150, For: 20 * time.Second}).Run(replicas).Answered(10*time.Second, 20*time.Second); n < 475 {
			t.Errorf("it gave %d answers of 500", n)
		}
	})
}

func TestCallersWithNoDeadlineMayQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusesNothing(t, traffic.Load{PerSecond: 150, For: 10 * time.Second}.Run(virtualFleet(t, 1, traffic.Queue(2, quick, 1))))
	})
}

func TestAnEngineThatLosesItsQueueLosesItsLimit(t *testing.T) {
	for _, median := range []time.Duration{100 * ms, 450 * ms, 600 * ms, 850 * ms} {
		bubble(t, fmt.Sprint(median), func(t *testing.T) {
			outage := during(0, 10*time.Second, traffic.Queue(2, traffic.Latency{Median: 40 * ms}, 1))
			outage.Up = traffic.Healthy(traffic.Latency{Median: median, Sigma: 0.05}, 0, 1)
			if last := load(100, minute).Run(virtualFleet(t, 1, outage.Search)).Last(refused); last < 9*time.Second || last > 40*time.Second {
				t.Errorf("the last refusal was at %v", last)
			}
		})
	}
}

func TestAHangLeavesNoLimitOnASlowEngine(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			outage := during(10*time.Second, 15*time.Second, traffic.Hang)
			outage.Up = traffic.Healthy(traffic.Latency{Median: 700 * ms, Sigma: 0.3}, 0, seed)
			if back := load(50, 40*time.Second).Run(virtualFleet(t, 1, outage.Search)).Last(refused) - outage.To; back > 2*time.Second {
				t.Errorf("seed %d: traffic was back after %v", seed, back)
			}
		})
	}
}
