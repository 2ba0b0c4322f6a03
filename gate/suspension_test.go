package gate_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

var (
	quick      = traffic.Latency{Median: 50 * ms, Sigma: 0.5}
	errBadKey  = engine.WithReason(engine.ErrBlocked, engine.ReasonAuth)
	errBadWord = engine.WithReason(errors.New("unbalanced quotes"), engine.ReasonBadRequest)
)

func retryAfter(d time.Duration) error { return &engine.HTTPError{StatusCode: 429, RetryAfter: d} }

func TestFewCallsReachAnOutageAndTrafficSoonReturns(t *testing.T) {
	for kind, down := range map[string]traffic.Search{"errors": traffic.After(5*ms, traffic.ErrServer), "hang": traffic.Hang} {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				outage := &traffic.Outage{Up: traffic.Healthy(quick, 0, 1), Down: down, From: time.Second, To: 21 * time.Second}
				replicas := virtualFleet(t, 3, outage.Search)
				outage.Start = time.Now()
				calls := traffic.Load{PerSecond: 60, For: 32 * time.Second, Deadline: time.Second}.Run(replicas)
				if wasted := outage.Wasted.Load(); wasted >= 60 {
					t.Errorf("%d of 1,200 calls reached the outage, want under 5%%", wasted)
				}
				if back := calls.Last(refused) - outage.To; back > 10*time.Second {
					t.Errorf("traffic was back after %v, want at most half of the outage", back)
				}
			})
		})
	}
}

func TestTrafficIsBackWithinHalfOfAnyOutageAndAMinute(t *testing.T) {
	for length := 3 * time.Second; length < 20*time.Minute; length += length / 2 {
		synctest.Test(t, func(t *testing.T) {
			outage := &traffic.Outage{Up: traffic.After(ms, nil), Down: traffic.After(ms, traffic.ErrServer), Start: time.Now(), To: length}
			calls := traffic.Load{PerSecond: 10, For: length + 2*time.Minute}.Run(virtualFleet(t, 1, outage.Search))
			if back := calls.Last(refused) + 450*ms - length; back > min(length/2, time.Minute) {
				t.Errorf("after an outage of %v, traffic was back in %v", length, back)
			}
		})
	}
}

func TestReplicasPoolTheirFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &mock{err: traffic.ErrServer}
		replicas := virtualFleet(t, 10, m.search)
		for i := range 50 { // five each, which no replica would act on alone
			_ = within(time.Second, replicas[i%10])
			time.Sleep(17 * ms)
		}
		if m.count() > 25 {
			t.Errorf("%d calls reached the engine", m.count())
		}
	})
}

func TestTheRestSuitsTheReason(t *testing.T) {
	for _, c := range []struct {
		err    error
		calls  int
		reason engine.Reason
		rest   time.Duration
	}{
		{traffic.ErrServer, 6, engine.ReasonServer, time.Second},
		{engine.ErrRateLimited, 6, engine.ReasonNone, time.Second},
		{errBadKey, 3, engine.ReasonAuth, 30 * time.Second},
		{engine.WithReason(engine.ErrBlocked, engine.ReasonCaptcha), 3, engine.ReasonCaptcha, 2 * time.Minute},
		{engine.WithReason(engine.ErrRateLimited, engine.ReasonQuota), 3, engine.ReasonQuota, 5 * time.Minute},
		{retryAfter(7 * time.Second), 1, engine.ReasonNone, 7 * time.Second},
		{retryAfter(24 * time.Hour), 1, engine.ReasonNone, 24 * time.Hour},
		{retryAfter(1<<63 - 1), 1, engine.ReasonNone, 24 * time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			m := &mock{err: c.err}
			search := through(t, newGate(t), m.search)
			calls, err := untilRefused(t, search)
			r := refusal(t, err, engine.CauseSuspended)
			if calls != c.calls || r.Reason != c.reason || time.Until(r.Until) != c.rest {
				t.Errorf("%v: refused after %d calls with %v; want %d calls, %q and a rest of %v", c.err, calls, r, c.calls, c.reason, c.rest)
			}
			m.set(nil)
			time.Sleep(c.rest - ms)
			_ = refusal(t, within(time.Second, search), engine.CauseSuspended)
			time.Sleep(ms)
			if err := errors.Join(within(time.Second, search), within(time.Second, search)); err != nil {
				t.Errorf("%v: after the rest: %v", c.err, err)
			}
		})
	}
}

func TestTheFleetMakesOneTrialAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var inFlight, trials atomic.Int64
		replicas := virtualFleet(t, 4, func(ctx context.Context) error {
			if _, first := ctx.Deadline(); !first {
				return retryAfter(time.Second)
			}
			defer inFlight.Add(-1)
			if trials.Add(1); inFlight.Add(1) > 1 {
				t.Error("two trials are in flight")
			}
			return traffic.After(700*ms, traffic.ErrServer)(ctx)
		})
		_ = replicas[0](t.Context())
		time.Sleep(300 * ms)
		// The replica that holds the first trial gets no more calls.
		traffic.Load{PerSecond: 100, For: 12 * time.Second, Deadline: time.Second}.Run(replicas[1:])
		if trials.Load() < 4 {
			t.Errorf("%d trials were made", trials.Load())
		}
	})
}

func TestARareCallIsTheTrialOnAnyReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &mock{err: retryAfter(time.Second)}
		replicas := virtualFleet(t, 3, m.search)
		_ = replicas[0](t.Context())
		m.set(nil)
		time.Sleep(5 * time.Second)
		if err := replicas[1](t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestABrokenReplicaDoesNotKeepTheFleetFromAHealthyEngine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		broken := &mock{err: traffic.ErrServer}
		replicas := append(fleet(t, 1, broken.search, gate.WithClient(client)), fleet(t, 2, traffic.After(ms, nil), gate.WithClient(client))...)
		for _, c := range (traffic.Load{PerSecond: 60, For: 12 * time.Second}).Run(replicas) {
			if c.Replica > 0 && c.At > 4*time.Second && c.Err != nil {
				t.Fatalf("at %v a healthy replica got %v", c.At, c.Err)
			}
		}
		if broken.count() > 30 {
			t.Errorf("the broken replica made %d calls", broken.count())
		}
	})
}

func TestResumeEndsASuspensionOnEveryReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		m, log := &mock{err: errBadKey}, new(logbook)
		replicas := fleet(t, 2, m.search, gate.WithClient(client), log.option())
		operator := newGate(t, gate.WithClient(client), log.option())
		_, _ = untilRefused(t, replicas[0])
		time.Sleep(time.Second)
		m.set(nil)
		if operator.Resume("other") || !operator.Resume(name) || operator.Resume(name) {
			t.Error("Resume misreports whether there was a suspension")
		}
		time.Sleep(time.Second)
		if err := errors.Join(replicas[0](t.Context()), replicas[1](t.Context())); err != nil {
			t.Error(err)
		}
		if log.count("engine suspended") != 1 || log.count("why=auth") != 1 || log.count("engine resumed") != 1 {
			t.Errorf("the fleet should say each once:\n%s", log)
		}
	})
}

func TestTheLongerOfTwoRequestedWaitsStands(t *testing.T) {
	for _, waits := range [][2]time.Duration{{time.Hour, time.Second}, {time.Second, time.Hour}} {
		synctest.Test(t, func(t *testing.T) {
			m := new(mock)
			replicas := virtualFleet(t, 2, m.search)
			for i, wait := range waits {
				m.set(retryAfter(wait))
				_ = replicas[i](t.Context())
				time.Sleep(ms)
			}
			time.Sleep(time.Second)
			for _, search := range replicas {
				if r := refusal(t, search(t.Context()), engine.CauseSuspended); time.Until(r.Until) < 59*time.Minute {
					t.Errorf("%v: %v", waits, r)
				}
			}
		})
	}
}

func TestAHealthyEngineIsRefusedNothing(t *testing.T) {
	for _, latency := range []traffic.Latency{{Median: 50 * ms, Sigma: 1}, {Median: 200 * ms, Sigma: 1}, {Median: 20 * ms, Sigma: 2}} {
		for _, perSecond := range []float64{2, 20, 500} {
			t.Run(fmt.Sprint(latency, perSecond), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					load := traffic.Load{PerSecond: perSecond, For: time.Duration(3000/perSecond) * time.Second, Deadline: time.Second}
					if n := load.Run(virtualFleet(t, 1, traffic.Healthy(latency, 0.05, 1))).Count(refused); n > 0 {
						t.Errorf("%d calls were refused", n)
					}
				})
			})
		}
	}
}

// A burst's errors all come back first, and its timeouts all last.
func TestBurstsToAHealthyFleetAreRefusedNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replicas := virtualFleet(t, 5, traffic.Healthy(traffic.Latency{Median: 200 * ms, Sigma: 1}, 0.05, 1))
		for seed := range uint64(4) {
			if n := (traffic.Load{PerSecond: 1e6, For: ms, Deadline: time.Second, Seed: seed}).Run(replicas).Count(refused); n > 0 {
				t.Errorf("%d calls of burst %d were refused", n, seed)
			}
		}
	})
}

func TestAFlakyEngineIsLeftOpenOnceItIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := traffic.Load{PerSecond: 50, For: time.Minute}.Run(virtualFleet(t, 1, traffic.Healthy(quick, 0.5, 1)))
		if last := calls.Last(refused); last > 10*time.Second {
			t.Errorf("an engine that answers every other call was still refused at %v", last)
		}
	})
}

func TestAnEngineThatAFanOutKeepsCuttingOffIsSuspended(t *testing.T) {
	for hang, want := range map[time.Duration]bool{900 * ms: false, 2 * time.Second: true} {
		synctest.Test(t, func(t *testing.T) {
			outage := &traffic.Outage{Up: traffic.After(20*ms, nil), Down: traffic.Hang, Start: time.Now(), From: time.Second, To: time.Second + hang}
			search := through(t, newGate(t), outage.Search)
			calls := traffic.Load{PerSecond: 50, For: 5 * time.Second}.Run([]traffic.Search{func(ctx context.Context) error {
				ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Second, engine.ErrLate)
				defer cancel()
				ctx, cutOff := context.WithCancelCause(ctx)
				defer time.AfterFunc(30*ms, func() { cutOff(engine.ErrLate) }).Stop()
				return search(ctx)
			}})
			if n := calls.Count(refused); n > 0 != want || calls[len(calls)-1].Err != nil {
				t.Errorf("after a hang of %v, %d calls were refused, and the last got %v", hang, n, calls[len(calls)-1].Err)
			}
		})
	}
}

func TestCallersCannotSuspendAnEngine(t *testing.T) {
	ending := func(after time.Duration, cause error) func(traffic.Search) error {
		return func(search traffic.Search) error {
			ctx, cancel := context.WithCancelCause(context.Background())
			defer time.AfterFunc(after, func() { cancel(cause) }).Stop()
			return search(ctx)
		}
	}
	for kind, c := range map[string]struct {
		err  error
		call func(traffic.Search) error
	}{
		"bad queries":     {errBadWord, func(s traffic.Search) error { return within(time.Second, s) }},
		"shed calls":      {engine.ErrShed, func(s traffic.Search) error { return within(time.Second, s) }},
		"cancellations":   {nil, ending(80*ms, nil)},
		"late calls":      {nil, ending(80*ms, engine.ErrLate)},
		"short deadlines": {nil, func(s traffic.Search) error { return within(30*ms, s) }},
	} {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := new(mock)
				search := through(t, newGate(t), func(ctx context.Context) error { return traffic.After(100*ms, m.search(ctx))(ctx) })
				_ = within(time.Second, search)
				m.set(c.err)
				calls := traffic.Load{PerSecond: 200, For: 5 * time.Second}.Run([]traffic.Search{func(context.Context) error { return c.call(search) }})
				m.set(nil)
				if err := within(time.Second, search); err != nil || calls.Count(refused) > 0 {
					t.Errorf("%d calls were refused, and then: %v", calls.Count(refused), err)
				}
			})
		})
	}
}
