package gate_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

func TestLimitsThatMakeNoSenseNameTheField(t *testing.T) {
	for want, all := range map[string][]gate.Limits{
		"PerSecond": {{PerSecond: -1}, {PerSecond: math.NaN()}, {PerSecond: math.Inf(1)}, {PerSecond: 1e-9}},
		"PerMinute": {{PerMinute: -1}},
		"PerHour":   {{PerHour: -1}},
		"PerDay":    {{PerDay: -1}},
		"PerMonth":  {{PerMonth: -1}},
		"RenewsOn":  {{PerMonth: 1, RenewsOn: -1}, {PerMonth: 1, RenewsOn: 32}, {PerDay: 1, RenewsOn: 18}},
	} {
		for _, limits := range all {
			if _, err := gate.New(gate.WithURL(""), gate.WithLimits("paid", limits)); err == nil || !strings.Contains(err.Error(), `"paid": `+want) {
				t.Errorf("%+v: %v", limits, err)
			}
		}
	}
}

// alone and shared runs a test in virtual time, on one replica without Valkey and on three with it.
func aloneAndShared(t *testing.T, limits gate.Limits, test func(*testing.T, *provider, []buyer)) {
	t.Helper()
	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprintf("%d replicas, %v", replicas, limits), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := new(provider)
				test(t, p, p.virtualBuyers(t, replicas, limits))
			})
		})
	}
}

func TestNoLimiterSeesARequestTooManyAndTheRateIsUsed(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		limits   gate.Limits
		limit    int
		span     time.Duration
		requests int // at most, for one call
		used     float64
	}{
		{gate.Limits{PerSecond: 1}, 1, time.Second, 1, 0.9},
		{gate.Limits{PerSecond: 20}, 20, time.Second, 1, 0.9},
		{gate.Limits{PerSecond: 10}, 10, time.Second, 3, 0.8},
		{gate.Limits{PerMinute: 30}, 30, time.Minute, 1, 0.95},
		{gate.Limits{PerMinute: 25, PerSecond: 3}, 25, time.Minute, 3, 0.9},
		{gate.Limits{PerHour: 20, PerMinute: 7}, 20, time.Hour, 2, 0.9},
	} {
		aloneAndShared(t, c.limits, func(t *testing.T, p *provider, buyers []buyer) {
			const spans = 8
			random := rand.New(rand.NewPCG(1, 1))
			calls := traffic.Load{PerSecond: 4 * float64(c.limit) / c.span.Seconds(), For: spans * c.span, Deadline: time.Second}.
				Run(ordering(buyers, func() order { return order{Charge: engine.Charge{Requests: 1 + random.IntN(c.requests)}} }))
			p.keptTo(t, c.limit, c.span)
			if n := len(p.arrivals()); float64(n) < c.used*float64(spans*c.limit) {
				t.Errorf("only %d of %d requests were made", n, spans*c.limit)
			}
			for _, call := range calls {
				if call.Err != nil && (refusal(t, call.Err, engine.CauseRate).Until.IsZero() || call.Took > 0) {
					t.Fatalf("%v, after %v", call.Err, call.Took)
				}
			}
		})
	}
}

func TestAWindowLetsABurstGoAtOnce(t *testing.T) {
	for limits, burst := range map[gate.Limits]int{{PerMinute: 100}: 8, {PerMinute: 30}: 30, {PerHour: 50}: 50} {
		aloneAndShared(t, limits, func(t *testing.T, p *provider, buyers []buyer) {
			for range 2 {
				start := time.Now()
				var callers sync.WaitGroup
				for i := range burst {
					callers.Go(func() {
						if err := buyers[i%len(buyers)].within(time.Second, order{}); err != nil || time.Since(start) > 0 {
							t.Errorf("call %d: %v, after %v", i, err, time.Since(start))
						}
					})
				}
				callers.Wait()
				time.Sleep(2*time.Minute + time.Duration(min(limits.PerHour, 1))*time.Hour)
			}
		})
	}
}

func TestACallThatNoWindowCanHoldIsRefused(t *testing.T) {
	aloneAndShared(t, gate.Limits{PerMinute: 2}, func(t *testing.T, _ *provider, buyers []buyer) {
		_ = refusal(t, buyers[0](t.Context(), order{Charge: engine.Charge{Requests: 3}}), engine.CauseRate)
	})
}

func TestEnginesThatShareAnAccountShareItsRate(t *testing.T) {
	for _, rate := range []float64{1, 7} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := traffic.VirtualValkey(t)
			p := new(provider)
			var buyers []buyer
			for range 2 {
				g := newGate(t, gate.WithClient(client), gate.WithLimits("paid", gate.Limits{PerSecond: rate}))
				buyers = append(buyers, p.behind(t, g, "web/paid"), p.behind(t, g, "news/paid"))
			}
			calls := traffic.Load{PerSecond: 3 * rate, For: 20 * time.Second, Deadline: 3 * time.Second}.
				Run(ordering(buyers, func() order { return order{Charge: engine.Charge{Account: "paid"}} }))
			p.keptTo(t, int(rate), time.Second)
			if n := calls.Answered(0, time.Minute); float64(n) < 18*rate {
				t.Errorf("only %d calls were answered", n)
			}
		})
	}
}

func TestACallWithNoDeadlineWaitsForItsTurn(t *testing.T) {
	for limits, span := range map[gate.Limits]time.Duration{{PerSecond: 1}: time.Second, {PerMinute: 20}: time.Minute, {PerHour: 30}: time.Hour} {
		aloneAndShared(t, limits, func(t *testing.T, p *provider, buyers []buyer) {
			limit := int(max(limits.PerMinute, limits.PerHour, 1))
			calls := traffic.Load{PerSecond: 90, For: time.Second}.Run(ordering(buyers, plainOrder))
			if n := calls.Answered(0, span*time.Duration(len(calls)/limit+1)*11/10); n != len(calls) {
				t.Errorf("%d of %d calls were answered in time", n, len(calls))
			}
			p.keptTo(t, limit, span)
		})
	}
}

func TestAWaitForATurnLeavesTimeForTheAnswer(t *testing.T) {
	for _, takes := range []time.Duration{20 * ms, 600 * ms, 1500 * ms} {
		aloneAndShared(t, gate.Limits{PerSecond: 2}, func(t *testing.T, _ *provider, buyers []buyer) {
			for _, buy := range buyers {
				_ = buy(t.Context(), order{takes: takes})
			}
			calls := traffic.Load{PerSecond: 10, For: 20 * time.Second, Deadline: 2 * time.Second}.
				Run(ordering(buyers, func() order { return order{takes: takes} }))
			if n := calls.Answered(0, time.Minute); n < 30 || n+calls.Count(refused) != len(calls) {
				t.Errorf("of %d calls that take %v, %d were answered and %d refused", len(calls), takes, n, calls.Count(refused))
			}
		})
	}
}

func TestCallersWhoCancelWasteNoTurnsAndNoCredits(t *testing.T) {
	for _, c := range []struct {
		limits      gate.Limits
		limit, want int
		span        time.Duration
	}{{gate.Limits{PerSecond: 2, PerDay: 1000}, 2, 54, time.Second}, {gate.Limits{PerMinute: 20, PerDay: 100}, 20, 60, time.Minute}} {
		aloneAndShared(t, c.limits, func(t *testing.T, p *provider, buyers []buyer) {
			load := traffic.Load{PerSecond: 10, For: 30 * time.Second}
			if c.span == time.Minute {
				load = traffic.Load{PerSecond: 2, For: 3 * time.Minute}
			}
			calls := load.Run([]traffic.Search{func(ctx context.Context) error {
				ctx, cancel := context.WithCancel(ctx)
				defer time.AfterFunc(time.Second, cancel).Stop()
				return buyers[0](ctx, order{})
			}})
			made := len(p.arrivals())
			gaveUp := calls.Count(func(err error) bool { return refused(err) && errors.Is(err, context.Canceled) })
			if p.keptTo(t, c.limit, c.span); made < c.want || gaveUp+made != len(calls) {
				t.Errorf("of %d calls, %d were made and %d gave up", len(calls), made, gaveUp)
			}
		})
	}
}

func TestReplicasKeepToAShareOfTheRateWhileValkeyIsAway(t *testing.T) {
	for _, c := range []struct {
		limits gate.Limits
		limit  int
		span   time.Duration
	}{{gate.Limits{PerSecond: 6}, 6, time.Second}, {gate.Limits{PerMinute: 30}, 30, time.Minute}} {
		synctest.Test(t, func(t *testing.T) {
			client, server := traffic.VirtualValkey(t)
			p, log := new(provider), new(logbook)
			searches := ordering(p.buyers(t, 3, c.limits, gate.WithClient(client), log.option()), plainOrder)
			time.Sleep(2 * time.Second)
			start := time.Now()
			load := traffic.Load{PerSecond: 6 * float64(c.limit) / c.span.Seconds(), For: 5 * c.span / 2, Deadline: time.Second}
			load.Run(searches)
			server.SetError("LOADING")
			load.Run(searches)
			server.SetError("")
			load.Run(searches)
			if c.span == time.Minute {
				p.keptTo(t, c.limit, c.span)
			}
			if n := len(p.arrivals()); n < 13*c.limit/2 || n > c.limit*int(1+time.Since(start)/c.span) {
				t.Errorf("%d requests were made in %v", n, time.Since(start))
			}
			if log.count("cannot use Valkey for its limits") != 3 || log.count("can use Valkey for its limits again") != 3 {
				t.Errorf("each replica should say each once:\n%s", log)
			}
		})
	}
}
