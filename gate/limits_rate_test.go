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

	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fanout"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/testkit/logtest"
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
		aloneAndShared(t, limits, func(t *testing.T, _ *provider, buyers []buyer) {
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
			p, log := new(provider), new(logtest.Log)
			searches := ordering(p.buyers(t, 3, c.limits, gate.WithClient(client), gate.WithLogger(log.Logger())), plainOrder)
			time.Sleep(2 * time.Second)
			start := time.Now()
			load := traffic.Load{PerSecond: 6 * float64(c.limit) / c.span.Seconds(), For: 5 * c.span / 2, Deadline: time.Second}
			load.Run(searches)
			server.SetError("LOADING")
			load.Run(searches)
			server.SetError("")
			load.Run(searches)
			took := time.Since(start)
			if c.span == time.Minute {
				p.keptTo(t, c.limit, c.span)
			}
			if n := len(p.arrivals()); n < 13*c.limit/2 || n > c.limit*int(1+took/c.span) {
				t.Errorf("%d requests were made in %v", n, took)
			}
			time.Sleep(5 * time.Second)
			if log.Count("cannot use Valkey for its limits") != 3 || log.Count("can use Valkey for its limits again") != 3 {
				t.Errorf("each replica should say each once:\n%s", log)
			}
		})
	}
}

func TestAValkeyThatComesAndGoesIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := traffic.VirtualValkey(t)
		log := new(logtest.Log)
		buy := new(provider).buyers(t, 1, gate.Limits{PerDay: 1000}, gate.WithClient(client), gate.WithLogger(log.Logger()))[0]
		for range 10 {
			server.SetError("LOADING")
			_ = buy(t.Context(), order{})
			server.SetError("")
			time.Sleep(time.Second)
		}
		if time.Sleep(5 * time.Second); log.Count("for its limits") != 2 {
			t.Errorf("want one warning, and one line when it has stayed:\n%s", log)
		}
	})
}

func TestABurstOfSearchesInAFanOutAllGoAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, sharing(t), gate.WithLimits(name, gate.Limits{PerMinute: 100}))
		e, errWrap := otelsearch.Wrap(name, engine.Func(func(context.Context, engine.Query) (engine.Response, error) {
			return engine.Response{Results: []engine.Result{{URL: "https://go.dev/"}}}, nil
		}), engine.Describe, otelsearch.WithGate(g))
		group, err := fanout.New(map[string]engine.Engine[engine.Query, engine.Response]{name: e})
		if err := errors.Join(errWrap, err); err != nil {
			t.Fatal(err)
		}
		time.Sleep(2 * time.Minute)
		start := time.Now()
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				if answer, err := group.Search(t.Context(), engine.Query{Text: "go"}); err != nil || len(answer.Hits) != 1 || time.Since(start) > 0 {
					t.Errorf("%+v, %v, after %v", answer, err, time.Since(start))
				}
			})
		}
		callers.Wait()
	})
}

func TestAWaitForATurnKeepsToTheCallsTerms(t *testing.T) {
	aloneAndShared(t, gate.Limits{PerSecond: 1, PerDay: 3}, func(t *testing.T, _ *provider, buyers []buyer) {
		start, giveUp := time.Now(), make(chan struct{})
		time.AfterFunc(300*ms, func() { close(giveUp) })
		for i, c := range []struct {
			terms  callpath.Terms
			passes bool
			at     time.Duration
		}{
			{callpath.Terms{WaitUntil: start.Add(-time.Second)}, true, 0},
			{callpath.Terms{WaitUntil: start.Add(time.Second)}, false, 0},
			{callpath.Terms{GiveUp: giveUp}, false, 300 * ms},
			{callpath.Terms{WaitUntil: start.Add(2 * time.Second)}, true, 1040 * ms}, // the turn that was given up
			{callpath.Terms{}, true, 2090 * ms},                                      // and its credit
		} {
			err := buyers[0](new(callpath.Ticket).Issue(t.Context(), c.terms), order{})
			if (err == nil) != c.passes || time.Since(start) != c.at {
				t.Errorf("call %d: %v, at %v", i, err, time.Since(start))
			}
		}
	})
}

// A distantClient adds a round trip in virtual time.
type distantClient struct {
	valkey.Client
	roundTrip time.Duration
}

func (c distantClient) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	time.Sleep(c.roundTrip / 2)
	defer time.Sleep(c.roundTrip / 2)
	return c.Client.DoMulti(ctx, commands...)
}

func TestLimitsHoldFarFromValkeyWhateverTheDeadline(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int{1, 4} {
		for _, deadline := range []time.Duration{60 * ms, 180 * ms, time.Second} {
			synctest.Test(t, func(t *testing.T) {
				client, _ := traffic.VirtualValkey(t)
				run := func(limits gate.Limits, prefix string, load traffic.Load) *provider {
					p := new(provider)
					buyers := p.buyers(t, replicas, limits, gate.WithPrefix(prefix), gate.WithClient(distantClient{client, 100 * ms}))
					time.Sleep(2 * time.Second)
					load.Deadline = deadline
					calls := load.Run(ordering(buyers, func() order { return order{takes: 10 * ms} }))
					if n := calls.Count(func(err error) bool { return err != nil && !refused(err) }); n > 0 {
						t.Errorf("%d calls timed out", n)
					}
					time.Sleep(time.Second)
					return p
				}
				// Calls that cannot wait go by shares, which leave a few credits, and whose turns may coincide.
				least, blind := int64(100), replicas > 1 && deadline < 100*ms
				if blind {
					least -= 2 * int64(replicas)
				}
				if p := run(gate.Limits{PerDay: 100}, "quota", traffic.Load{PerSecond: 150, For: 2 * time.Second}); p.billed() > 100 || p.billed() < least {
					t.Errorf("%d credits of 100 were billed", p.billed())
				}
				p := run(gate.Limits{PerMinute: 20}, "window", traffic.Load{PerSecond: 1, For: 2 * time.Minute})
				if p.keptTo(t, 20, time.Minute); p.billed() < 30 {
					t.Errorf("only %d calls of 40 were made", p.billed())
				}
				p = run(gate.Limits{PerSecond: 2}, "spaced", traffic.Load{PerSecond: 10, For: 15 * time.Second})
				if !blind {
					p.keptTo(t, 2, time.Second)
				}
				if p.billed() < 20 || p.billed() > 32 {
					t.Errorf("%d calls were made in 15 s", p.billed())
				}
			})
		}
	}
}

func TestABurstThatCannotWaitForValkeyKeepsToItsWindow(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			client, _ := traffic.VirtualValkey(t)
			p := new(provider)
			buyers := p.buyers(t, 1, gate.Limits{PerMinute: 10}, gate.WithClient(distantClient{client, 100 * ms}))
			time.Sleep(2 * time.Second)
			traffic.Load{PerSecond: float64(10 + 10*seed), For: 2 * time.Second, Deadline: 60 * ms, Seed: seed}.Run(ordering(buyers, plainOrder))
			time.Sleep(time.Second)
			if p.billed() != 10 {
				t.Errorf("seed %d: %d calls of 10 were made", seed, p.billed())
			}
		})
	}
}

func TestACallDoesNotWaitForAReplyThatWouldComeTooLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		buy := new(provider).buyers(t, 1, gate.Limits{PerDay: 100}, gate.WithClient(distantClient{client, 200 * ms}))[0]
		_ = buy(t.Context(), order{takes: 40 * ms})
		time.Sleep(5 * time.Second)
		if err := buy.within(120*ms, order{takes: 100 * ms}); err != nil {
			t.Error(err)
		}
	})
}

func TestLimitsWithoutValkeyAllocateNothing(t *testing.T) {
	g := newGate(t, gate.WithLimits(name, gate.Limits{PerMinute: 1e9, PerMonth: 1e9}))
	account := func() {
		permit, err := g.Admit(context.Background(), name)
		if err != nil {
			t.Fatal(err)
		}
		permit.Done(engine.Verdict{}, ms)
	}
	if n := testing.AllocsPerRun(1000, account); n > 0 {
		t.Errorf("a call allocates %v times", n)
	}
}
