package gate_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/retry"
	"github.com/otelsearch/otelsearch/stats"
)

// spend places plain orders until one is refused, and returns how many passed.
func spend(t *testing.T, buyers []buyer) (passed int, last *engine.RefusedError) {
	t.Helper()
	for ; passed < 10_000; passed++ {
		if err := buyers[passed%len(buyers)].within(time.Second, order{}); err != nil {
			return passed, refusal(t, err, engine.CauseQuota)
		}
	}
	t.Fatal("no call was refused")
	return 0, nil
}

func TestCallsThatNobodyBillsSpendNothing(t *testing.T) {
	t.Parallel()
	for why, c := range map[string]struct {
		err   error
		lasts time.Duration
	}{
		"an outage":            {&engine.HTTPError{StatusCode: 503}, 18 * time.Hour},
		"a bad key":            {&engine.HTTPError{StatusCode: 401}, 40 * time.Minute},
		"the guard":            {&engine.RefusedError{Cause: engine.CauseOverload}, time.Minute},
		"the user's breaker":   {fmt.Errorf("%w: circuit open", engine.ErrRefused), time.Minute},
		"a refused connection": {&net.OpError{Op: "dial", Err: errors.New("no route to host")}, time.Hour},
	} {
		t.Run(why, func(t *testing.T) {
			aloneAndShared(t, gate.Limits{PerMonth: 20}, func(t *testing.T, _ *provider, buyers []buyer) {
				calls := traffic.Load{PerSecond: 80 / c.lasts.Seconds(), For: c.lasts, Deadline: time.Second}.
					Run(ordering(buyers, func() order { return order{fails: c.err} }))
				if n := calls.Count(func(err error) bool {
					r, ok := errors.AsType[*engine.RefusedError](err)
					return ok && r.Cause == engine.CauseQuota
				}); n > 0 {
					t.Errorf("%d calls were refused for the quota", n)
				}
				time.Sleep(time.Hour)
				if passed, _ := spend(t, buyers); passed != 20 {
					t.Errorf("%d of 20 credits were left", passed)
				}
			})
		})
	}
}

// A grpcError has the methods of an error with that gRPC code.
type grpcError uint32

func (e grpcError) Error() string         { return "rpc error" }
func (e grpcError) GRPCStatus() grpcError { return e }
func (e grpcError) Code() uint32          { return uint32(e) }

func TestWhatACallIsCharged(t *testing.T) {
	estimate := engine.Charge{Credits: 5}
	for why, c := range map[string]struct {
		order         order
		billsFailures bool
		want          int
	}{
		"an answer":                   {order{Charge: estimate}, false, 5},
		"a cheaper answer":            {order{Charge: estimate, cost: 2}, false, 2},
		"a dearer answer":             {order{Charge: estimate, cost: 7}, false, 7},
		"a 500":                       {order{Charge: estimate, fails: traffic.ErrServer}, false, 0},
		"a 500 that is billed":        {order{Charge: estimate, fails: traffic.ErrServer}, true, 5},
		"a refusal, which never is":   {order{Charge: estimate, fails: engine.ErrRefused}, true, 0},
		"gRPC's Unavailable":          {order{Charge: estimate, fails: fmt.Errorf("searching: %w", grpcError(14))}, false, 0},
		"gRPC's Internal, billed":     {order{Charge: estimate, fails: grpcError(13)}, true, 5},
		"gRPC's DeadlineExceeded":     {order{Charge: estimate, fails: grpcError(4)}, false, 5},
		"a failure with no status":    {order{Charge: estimate, fails: errors.New("no luck")}, false, 5},
		"a timeout":                   {order{Charge: estimate, takes: time.Hour}, false, 5},
		"a cancelled call":            {order{Charge: estimate, fails: context.Canceled}, false, 5},
		"a failure inside a 2xx":      {order{Charge: estimate, fails: io.ErrUnexpectedEOF}, false, 5},
		"more than is left, not sent": {order{Charge: engine.Charge{Credits: 11}}, false, 0},
		"someone else's key":          {order{Charge: engine.Charge{Account: "tenant", Credits: 99}}, false, 0},
	} {
		t.Run(why, func(t *testing.T) {
			aloneAndShared(t, gate.Limits{PerDay: 10, BillsFailures: c.billsFailures}, func(t *testing.T, _ *provider, buyers []buyer) {
				_ = buyers[0].within(time.Second, c.order)
				synctest.Wait()
				if passed, _ := spend(t, buyers); 10-passed != c.want {
					t.Errorf("it was charged %d, want %d", 10-passed, c.want)
				}
			})
		})
	}
}

func TestAQuotaStartsAfreshWithItsPeriod(t *testing.T) {
	t.Parallel()
	zone := time.FixedZone("", -60*60)
	aloneAndShared(t, gate.Limits{PerDay: 10, PerMonth: 15, RenewsOn: 2, Location: zone}, func(t *testing.T, _ *provider, buyers []buyer) {
		for i, want := range []struct{ calls, day int }{{10, 1}, {5, 2}, {10, 3}} {
			calls, last := spend(t, buyers)
			if calls != want.calls || !last.Until.Equal(time.Date(2000, 1, want.day, 0, 0, 0, 0, zone)) || last.Account != name {
				t.Fatalf("%d calls passed, and then: %v; want %+v", calls, last, want)
			}
			if i < 2 {
				time.Sleep(time.Until(last.Until))
			}
		}
	})
}

func TestAnAccountWithNoZoneHasTheGates(t *testing.T) {
	zone := time.FixedZone("", 5*60*60)
	synctest.Test(t, func(t *testing.T) {
		if _, last := spend(t, new(provider).buyers(t, 1, gate.Limits{PerDay: 1}, gate.WithLocation(zone))); !last.Until.Equal(time.Date(2000, 1, 2, 0, 0, 0, 0, zone)) {
			t.Error(last)
		}
	})
}

func TestAPlanOfCreditsIsUsedAndNeverOverspent(t *testing.T) {
	t.Parallel()
	for _, renewsOn := range []int{18, 31} {
		for _, replicas := range []int{1, 3} {
			synctest.Test(t, func(t *testing.T) {
				renewal := time.Date(2000, 2, min(renewsOn, 29), 0, 0, 0, 0, time.UTC)
				time.Sleep(time.Until(renewal) - time.Hour)
				p, random := new(provider), rand.New(rand.NewPCG(1, uint64(renewsOn)))
				buyers := p.virtualBuyers(t, replicas, gate.Limits{PerMinute: 60, PerMonth: 200, RenewsOn: renewsOn})
				for month := int64(1); month <= 2; month++ {
					traffic.Load{PerSecond: 0.2, For: 20 * time.Minute, Deadline: 5 * time.Second}.Run(ordering(buyers, func() order {
						return order{Charge: engine.Charge{Requests: 1 + 2*random.IntN(2), Credits: 2}, cost: 1 + random.Int64N(2), takes: time.Second}
					}))
					if n := p.billed(); n > 200*month || n < 198*month {
						t.Errorf("%d credits were billed in %d months of 200", n, month)
					}
					time.Sleep(time.Until(renewal))
				}
				p.keptTo(t, 60, time.Minute)
			})
		}
	}
}

func TestCallsThatCrossARenewalAreChargedToTheRightPeriod(t *testing.T) {
	zone := time.FixedZone("", -60) // where the day ends a minute into the test
	aloneAndShared(t, gate.Limits{PerSecond: 1, PerDay: 5, Location: zone}, func(t *testing.T, p *provider, buyers []buyer) {
		time.Sleep(time.Minute - 500*ms)
		var callers sync.WaitGroup
		callers.Go(func() { _ = buyers[0](t.Context(), order{takes: 10 * time.Second, fails: traffic.ErrServer}) })
		synctest.Wait()
		for range 3 { // whose turns come after midnight
			callers.Go(func() { _ = buyers[0](t.Context(), order{}) })
		}
		callers.Wait()
		if exhaust(buyers, plainOrder); p.billed() != 5 {
			t.Errorf("%d credits of 5 were billed", p.billed())
		}
	})
}

func TestEachRetryIsChargedAndARefusalIsNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, attempts := new(provider), 0
		buy := p.buyers(t, 1, gate.Limits{PerDay: 20, BillsFailures: true})[0]
		retrying := retry.Wrap(engine.Func(func(ctx context.Context, _ int) (int, error) {
			attempts++
			return 0, buy(ctx, order{fails: &engine.HTTPError{StatusCode: 429, RetryAfter: 100 * ms}})
		}))
		for range 100 {
			_, _ = retrying.Search(t.Context(), 0)
			time.Sleep(time.Minute)
		}
		attempts = 0
		_, err := retrying.Search(t.Context(), 0)
		if _ = refusal(t, err, engine.CauseQuota); len(p.arrivals()) != 20 || attempts != 1 {
			t.Errorf("%d calls were made, and a refused one was tried %d times", len(p.arrivals()), attempts)
		}
	})
}

// A flakyClient delays, loses and repeats scripts and their replies, until it is mended.
type flakyClient struct {
	valkey.Client
	mu     sync.Mutex
	random *rand.Rand
	mended atomic.Bool
	late   sync.WaitGroup
}

func (c *flakyClient) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	c.mu.Lock()
	fault, there, back := c.random.IntN(100), time.Duration(c.random.IntN(60))*ms, time.Duration(c.random.IntN(60))*ms
	c.mu.Unlock()
	lost := make([]valkey.ValkeyResult, len(commands))
	for i := range commands {
		commands[i], lost[i] = commands[i].Pin(), valkey.NewErrorResult(io.EOF)
	}
	do := func(after time.Duration) []valkey.ValkeyResult {
		time.Sleep(after)
		return c.Client.DoMulti(context.WithoutCancel(ctx), commands...)
	}
	switch {
	case c.mended.Load():
		return do(0)
	case fault == 0:
		return lost
	case fault == 1:
		do(there)
		return lost
	case fault == 2:
		c.late.Go(func() { do(100 * there) })
		return lost
	case fault == 3:
		do(there)
	case fault == 4:
		back *= 30
	}
	defer time.Sleep(back)
	return do(there)
}

func TestEachCallIsChargedOnceWhateverBecomesOfItsMessages(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			client, _ := traffic.VirtualValkey(t)
			flaky := &flakyClient{Client: client, random: rand.New(rand.NewPCG(seed, 1))}
			p, random := new(provider), rand.New(rand.NewPCG(seed, 2))
			buyers := p.buyers(t, 1+int(seed%3), gate.Limits{PerDay: 10_000}, gate.WithClient(flaky))
			traffic.Load{PerSecond: 30, For: 8 * time.Second, Deadline: time.Duration(100+100*(seed%4)) * ms, Seed: seed}.Run(ordering(buyers, func() order {
				o := order{Charge: engine.Charge{Credits: 3}, cost: 1 + random.Int64N(3)}
				if random.IntN(5) == 0 {
					o.fails = traffic.ErrServer
				}
				return o
			}))
			flaky.mended.Store(true)
			time.Sleep(10 * time.Second)
			flaky.late.Wait()
			if q := storedQuota(t, name, stats.WithClient(client)); q.Limit-q.Left != p.billed() || p.billed() < 100 {
				t.Errorf("seed %d: %d credits were billed, and %d charged", seed, p.billed(), q.Limit-q.Left)
			}
		})
	}
}

func TestTheForecastGoesByTheRecentPace(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		limits       gate.Limits
		quiet, every time.Duration // a slow flow for so long, and then a call so often
		credits      int64
		asked        []time.Duration
	}{
		{gate.Limits{PerDay: 5000}, 0, 6 * time.Second, 20, []time.Duration{4 * time.Minute, 15 * time.Minute}},
		{gate.Limits{PerDay: 5400}, 0, time.Second, 100, []time.Duration{15 * time.Second, 40 * time.Second}},
		{gate.Limits{PerDay: 5000}, 17 * time.Hour, 6 * time.Second, 20, []time.Duration{5 * time.Minute, 15 * time.Minute}},
		{gate.Limits{PerMonth: 9000}, 10 * time.Hour, 2 * time.Minute, 20, []time.Duration{3 * time.Hour, 6 * time.Hour}},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := traffic.VirtualValkey(t)
			p := new(provider)
			buy := p.buyers(t, 1, c.limits, gate.WithClient(client))[0]
			for range c.quiet / time.Hour {
				_ = buy(t.Context(), order{})
				time.Sleep(time.Hour)
			}
			start := time.Now()
			lasts := c.every * time.Duration((c.limits.PerDay+c.limits.PerMonth-p.billed())/c.credits)
			for _, asked := range c.asked {
				for time.Since(start) < asked {
					_ = buy(t.Context(), order{Charge: engine.Charge{Credits: c.credits}})
					time.Sleep(c.every)
				}
				got := storedQuota(t, name, stats.WithClient(client)).RunsOut.Sub(start)
				if t.Logf("after %v, forecast %v for %v", asked, got, lasts); (got - lasts).Abs() > lasts/10 {
					t.Error("that is over a tenth out")
				}
			}
			time.Sleep(10 * time.Minute)
			if q := storedQuota(t, name, stats.WithClient(client)); !q.RunsOut.IsZero() && time.Until(q.RunsOut) < 15*time.Minute {
				t.Errorf("once the calls have stopped, it still runs out in %v", time.Until(q.RunsOut))
			}
		})
	}
}

func TestAnotherProcesssWaitBindsOnlyUntilThisOneCanTellForItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		p := new(provider)
		start := func() buyer { return p.buyers(t, 1, gate.Limits{PerDay: 100}, gate.WithClient(client))[0] }
		for range 20 { // brief processes, with a few calls each
			buy := start()
			for range 3 {
				_ = buy(t.Context(), order{fails: retryAfter(48 * time.Hour)})
				time.Sleep(100 * ms)
			}
		}
		if n := len(p.arrivals()); n > 2 {
			t.Errorf("%d calls were sent", n)
		}
		server := start()
		if r := refusal(t, server(t.Context(), order{}), engine.CauseSuspended); time.Until(r.Until).Round(minute) != time.Hour {
			t.Error(r)
		}
		time.Sleep(time.Second)
		err := server(t.Context(), order{})
		synctest.Wait()
		if err := errors.Join(err, start()(t.Context(), order{})); err != nil {
			t.Errorf("the limit was the other processes' alone: %v", err)
		}
	})
}

func TestOneAddresssWaitCostsAHealthyReplicaOneCallAtMost(t *testing.T) {
	for _, perSecond := range []float64{0.05, 1, 50} {
		for _, limits := range []gate.Limits{{PerDay: 1e6}, {PerSecond: 200}} {
			bubble(t, fmt.Sprint(perSecond, limits), func(t *testing.T) {
				opts := []gate.Option{sharing(t), gate.WithLimits(name, limits)}
				healthy := fleet(t, 3, traffic.Healthy(quick, 0, 1), opts...)
				_ = fleet(t, 1, (&mock{err: retryAfter(time.Hour)}).search, opts...)[0](t.Context())
				synctest.Wait()
				calls := load(perSecond, time.Duration(100/perSecond)*time.Second).Run(healthy)
				if n := calls.Count(refused); n > len(healthy) {
					t.Errorf("%d of %d calls were refused", n, len(calls))
				}
			})
		}
	}
}

// A deafClient loses the replies to its scripts while it is deaf.
type deafClient struct {
	valkey.Client
	deaf atomic.Bool
}

func (c *deafClient) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	if results := c.Client.DoMulti(ctx, commands...); !c.deaf.Load() {
		return results
	}
	return slices.Repeat([]valkey.ValkeyResult{valkey.NewErrorResult(io.EOF)}, len(commands))
}

func TestACrashBetweenTwoRepliesChargesAndRefundsOnce(t *testing.T) {
	for _, fails := range []error{nil, traffic.ErrServer} {
		for _, lead := range []time.Duration{0, 250 * ms} { // so that either replica is the first to return
			synctest.Test(t, func(t *testing.T) {
				client, server := traffic.VirtualValkey(t)
				p, limits, deaf := new(provider), gate.Limits{PerDay: 100}, &deafClient{Client: client}
				one, other := p.buyers(t, 1, limits, gate.WithClient(deaf))[0], p.buyers(t, 1, limits, gate.WithClient(client))[0]
				_ = one(t.Context(), order{})
				time.Sleep(2 * time.Second)
				if fails == nil { // the charge's reply is lost, or else the refund's
					deaf.deaf.Store(true)
				}
				time.AfterFunc(ms, func() { deaf.deaf.Store(true) })
				_ = one(t.Context(), order{Charge: engine.Charge{Credits: 7}, takes: 2 * ms, fails: fails})
				synctest.Wait()
				_ = other(t.Context(), order{})

				server.FlushAll()
				server.SetError("LOADING")
				deaf.deaf.Store(false)
				time.Sleep(100 * ms)
				_ = other(t.Context(), order{})
				time.Sleep(200*ms + lead)
				server.SetError("")
				time.Sleep(10 * time.Second)
				if q := storedQuota(t, name, stats.WithClient(client)); q.Limit-q.Left != p.billed() {
					t.Errorf("%v, %v: %d credits were billed, and %d charged", fails, lead, p.billed(), q.Limit-q.Left)
				}
			})
		}
	}
}

// A mortalClient sends nothing once its process has exited.
type mortalClient struct {
	valkey.Client
	exited atomic.Bool
}

func (c *mortalClient) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	if c.exited.Load() {
		return slices.Repeat([]valkey.ValkeyResult{valkey.NewErrorResult(io.EOF)}, len(commands))
	}
	return c.Client.DoMulti(ctx, commands...)
}

func TestAProcessThatExitsAfterItsCallLeavesItsRefundAndItsWait(t *testing.T) {
	for _, roundTrip := range []time.Duration{400 * ms, 750 * ms} { // the second passes for a silence
		for takes := 50 * ms; takes < time.Second; takes += 300 * ms { // some end while a greeting is on its way
			synctest.Test(t, func(t *testing.T) {
				client, _ := traffic.VirtualValkey(t)
				p, limits, far := new(provider), gate.Limits{PerDay: 10}, &mortalClient{Client: distantClient{client, roundTrip}}
				next := p.buyers(t, 1, limits, gate.WithClient(client))[0]
				synctest.Wait()
				_ = p.buyers(t, 1, limits, gate.WithClient(far))[0](t.Context(), order{takes: takes, fails: retryAfter(time.Hour)})
				far.exited.Store(true)
				time.Sleep(2 * time.Second)
				err := next(t.Context(), order{})
				if left := storedQuota(t, name, stats.WithClient(client)).Left; !refused(err) || left != 10 {
					t.Errorf("%v away, after a call of %v, the next got %v, and %d credits are left", roundTrip, takes, err, left)
				}
			})
		}
	}
}

func TestACallThatGivesUpOnValkeyIsRefunded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		buyers := new(provider).buyers(t, 1, gate.Limits{PerMinute: 2, PerDay: 1}, gate.WithClient(distantClient{client, 100 * ms}))
		time.Sleep(time.Second)
		for range 3 {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(10*ms, cancel)
			_ = refusal(t, buyers[0](ctx, order{}), engine.CauseRate)
			time.Sleep(time.Second)
		}
		if passed, _ := spend(t, buyers); passed != 1 {
			t.Errorf("%d calls passed", passed)
		}
	})
}

// A countingClient counts the scripts that are sent.
type countingClient struct {
	valkey.Client
	scripts atomic.Int64
}

func (c *countingClient) DoMulti(ctx context.Context, commands ...valkey.Completed) []valkey.ValkeyResult {
	c.scripts.Add(int64(len(commands)))
	return c.Client.DoMulti(ctx, commands...)
}

func TestAnIdleReplicaWithLimitsRunsNextToNoScripts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		counting := &countingClient{Client: client}
		new(provider).buyers(t, 1, gate.Limits{PerSecond: 1, PerMonth: 2000}, gate.WithClient(counting))
		time.Sleep(time.Hour)
		if t.Logf("%d scripts in the first hour", counting.scripts.Load()); counting.scripts.Load() > 60 {
			t.Fail()
		}
	})
}
