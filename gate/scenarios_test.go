package gate_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/retry"
)

// These are cases in which a breaker is apt to refuse an engine that is well.

const minute = time.Minute

var errCaptcha = engine.WithReason(engine.ErrBlocked, engine.ReasonCaptcha)

// bubble runs a subtest in virtual time, in parallel with its siblings.
func bubble(t *testing.T, name any, test func(*testing.T)) {
	t.Helper()
	t.Run(fmt.Sprint(name), func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, test)
	})
}

func load(perSecond float64, length time.Duration) traffic.Load {
	return traffic.Load{PerSecond: perSecond, For: length, Deadline: time.Second}
}

// during returns an engine that is down from one time to another, counted from now.
func during(from, to time.Duration, down traffic.Search) *traffic.Outage {
	return &traffic.Outage{Up: traffic.Healthy(quick, 0, 1), Down: down, Start: time.Now(), From: from, To: to}
}

func refusesNothing(t *testing.T, calls traffic.Calls) {
	t.Helper()
	if n := calls.Count(refused); n > 0 {
		t.Errorf("%d of %d calls were refused, the last at %v", n, len(calls), calls.Last(refused))
	}
}

// together makes n calls at once, and returns their errors.
func together(n int, search func() error) error {
	errs := make([]error, n)
	var callers sync.WaitGroup
	for i := range errs {
		callers.Go(func() { errs[i] = search() })
	}
	callers.Wait()
	return errors.Join(errs...)
}

func TestABotsFailingQueryStopsNobodyElse(t *testing.T) {
	for i, c := range []struct {
		err       error
		bot, good float64
		replicas  int
	}{
		{status(403), 1, 0.2, 1}, {status(403), 1, 0.2, 4}, {status(500), 10, 1, 1}, {status(500), 10, 1, 3},
		{nil, 1, 0.2, 1}, {errCaptcha, 5, 0.5, 1}, {status(400), 10, 0.5, 1}, {status(429), 20, 1, 1},
	} {
		length := time.Duration(400/c.good) * time.Second
		keeps(t, traffic.Scenario{
			Load: traffic.Load{PerSecond: c.good, For: length, Deadline: time.Second, Seed: uint64(i)}, Replicas: c.replicas, Latency: quick,
			Fault: traffic.Fault{Name: fmt.Sprint(c.err), Err: c.err}, Victim: traffic.Bot, Extra: c.bot, From: 3 * minute, To: length,
		})
	}
}

func TestUsersWhoReturnAfterABotsNightAreSoonLetIn(t *testing.T) {
	for _, code := range []int{400, 403} {
		for _, day := range []time.Duration{0, 5 * minute} { // how long users had been answered before
			bubble(t, fmt.Sprint(code, " after ", day), func(t *testing.T) {
				g := newGate(t)
				users, bot := []traffic.Search{through(t, g, new(mock).search)}, &mock{err: status(code)}
				load(0.2, day).Run(users)
				flood(t, time.Second, through(t, g, bot.search))
				time.Sleep(3 * time.Hour)
				sent := bot.count()
				if last := load(0.2, 30*minute).Run(users).Last(refused); last > 5*minute || sent > 3*3600/8 {
					t.Errorf("the last refusal was at %v, after the bot had sent %d calls", last, sent)
				}
			})
		}
	}
}

func TestALongSuspensionLetsItsShareOfCallsThrough(t *testing.T) {
	for _, code := range []int{400, 403, 500} {
		for _, period := range []int{2, 10, 11} { // a user makes one call of so many, in step with a bot
			bubble(t, fmt.Sprint(code, " one in ", period), func(t *testing.T) {
				m := &mock{err: status(code)}
				search := through(t, newGate(t), m.search)
				share := func(every, length time.Duration) float64 {
					var calls, passed float64
					for i := range int(length / every) {
						time.Sleep(every)
						if err := search(t.Context()); i%period == 0 {
							if calls++; !refused(err) {
								passed++
							}
						}
					}
					return passed / calls
				}
				share(time.Second, 15*minute)
				early, late := share(200*ms, 45*minute), share(200*ms, 20*minute)
				if early < 0.015 || early > 0.04 || late < 0.06 || late > 0.12 {
					t.Errorf("%.3f of the user's calls passed in the first hour, and %.3f after it", early, late)
				}
				before := m.count()
				if share(ms, 5*time.Second); m.count()-before > 10 {
					t.Errorf("a flood made %d trials in 5 s", m.count()-before)
				}
			})
		}
	}
}

// flood calls search at an even pace until the test ends.
func flood(t *testing.T, every time.Duration, search traffic.Search) {
	go func() {
		for traffic.Sleep(t.Context(), every) == nil {
			_ = search(t.Context())
		}
	}()
}

func TestABusyReplicasTrialsLeaveAQuietOneItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		valkey, m := sharing(t), &mock{err: status(500)}
		flood(t, 50*ms, through(t, newGate(t, valkey), (&mock{err: status(500)}).search))
		flood(t, time.Second, through(t, newGate(t, valkey), m.search))
		time.Sleep(3 * minute)
		for range 6 {
			before := m.count()
			if time.Sleep(20 * time.Second); m.count() == before {
				t.Fatal("the quiet replica made no trial in 20 s")
			}
		}
	})
}

func TestAFleetReturnsTogetherFromALongBan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ban := during(0, 5*minute, traffic.After(ms, status(403)))
		calls := load(12, 7*minute).Run(virtualFleet(t, 12, ban.Search))
		back := slices.IndexFunc(calls, func(c traffic.Call) bool { return c.Err == nil })
		if lost := calls[back:].Count(refused); lost > 12*8 { // the news, and a replica that has just had its turn
			t.Errorf("%d calls were refused after the first answer", lost)
		}
	})
}

func TestChallengesThatComeAtOnceSuspendNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &mock{err: errCaptcha}
		search := through(t, newGate(t), m.search)
		for _, n := range []int{3, 50} {
			m.set(errCaptcha)
			_ = together(n, func() error { return within(time.Second, search) })
			m.set(nil)
			refusesNothing(t, load(5, 10*time.Second).Run([]traffic.Search{search}))
		}
	})
}

func TestErrorsThatOutrunTheAnswersSuspendNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := traffic.Latency{Median: 2 * time.Second}
		burst := traffic.Load{PerSecond: 100, For: 5 * time.Second}
		g := newGate(t)
		for range 2 { // at a cold start, and after a lull
			refusesNothing(t, burst.Run([]traffic.Search{through(t, g, traffic.Healthy(slow, 0.2, 1))}))
			time.Sleep(minute)
		}
	})
}

func TestOneReplicasTroubleIsItsOwn(t *testing.T) {
	for _, err := range []error{status(401), errCaptcha, retryAfter(time.Hour), status(500)} {
		bubble(t, err, func(t *testing.T) {
			client, _ := traffic.VirtualValkey(t)
			valkey, broken := gate.WithClient(client), &mock{err: err}
			var mu sync.Mutex
			var g *gate.Gate
			var started time.Time
			restarting := func(ctx context.Context) error {
				mu.Lock()
				if time.Since(started) > 30*time.Second {
					if g != nil {
						defer g.Close()
					}
					g, started = newGate(t, valkey), time.Now()
				}
				search := through(t, g, broken.search)
				mu.Unlock()
				return search(ctx)
			}
			calls := load(20, 100*time.Second).Run(append(fleet(t, 3, traffic.Healthy(quick, 0.03, 1), valkey), restarting))
			for _, c := range calls {
				if c.Replica < 3 && refused(c.Err) {
					t.Fatalf("at %v a healthy replica got %v", c.At, c.Err)
				}
			}
			if broken.count() > len(calls)/4/5 {
				t.Errorf("the broken replica made %d calls", broken.count())
			}
			if s := suspension(t, client); s != nil {
				t.Errorf("operators see that the engine is %v", s)
			}
		})
	}
}

func TestAStuckCallHoldsUpNoOther(t *testing.T) {
	// The batch calls begin before the suspension, during it and under any limit after it.
	for _, at := range []time.Duration{10100 * ms, 12 * time.Second, 14 * time.Second} {
		bubble(t, at, func(t *testing.T) {
			search := through(t, newGate(t), during(10*time.Second, 15*time.Second, traffic.Hang).Search)
			go func() {
				for time.Sleep(at); refused(search(t.Context())); {
					time.Sleep(ms)
				}
			}()
			if last := load(10, minute).Run([]traffic.Search{search}).Last(refused); last == 0 || last > 17*time.Second {
				t.Errorf("the last refusal was at %v", last)
			}
		})
	}
}

func TestAStockRetryAfterOnARareErrorIsIgnored(t *testing.T) {
	for _, code := range []int{500, 502, 503} {
		bubble(t, code, func(t *testing.T) {
			err, calls := &engine.HTTPError{StatusCode: code, RetryAfter: minute}, new(atomic.Int64)
			if code == 503 { // as CheckResponse reads it
				err.Status = engine.StatusRateLimited
			}
			refusesNothing(t, load(20, 2*minute).Run(virtualFleet(t, 1, func(context.Context) error {
				if calls.Add(1)%200 == 0 {
					return err
				}
				return nil
			})))
		})
	}
}

func TestAStockRetryAfterOnShedCallsCostsNoLongWait(t *testing.T) {
	shed := &engine.HTTPError{StatusCode: 503, Status: engine.StatusRateLimited, RetryAfter: minute}
	for _, share := range []float64{0.05, 0.2} {
		bubble(t, share, func(t *testing.T) {
			flaky := traffic.Healthy(traffic.Latency{Median: 200 * ms}, share, 1)
			calls := load(50, 2*minute).Run(virtualFleet(t, 1, func(ctx context.Context) error {
				if flaky(ctx) != nil {
					return shed
				}
				return nil
			}))
			if n := calls.Count(refused); n > len(calls)/100 {
				t.Errorf("%d of %d calls were refused", n, len(calls))
			}
		})
	}
	bubble(t, "all, for a moment", func(t *testing.T) {
		blip := during(10*time.Second, 10300*ms, traffic.After(ms, shed))
		if last := load(50, 20*time.Second).Run(virtualFleet(t, 1, blip.Search)).Last(refused); last > 11*time.Second {
			t.Errorf("the last refusal was at %v", last)
		}
	})
}

func TestRetryWaitsOutAShort503(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := traffic.After(ms, &engine.HTTPError{StatusCode: 503, Status: engine.StatusRateLimited, RetryAfter: time.Second})
		search := gateAndRetry(t, newGate(t), during(0, time.Second, down).Search)
		if err := together(10, func() error { return within(5*time.Second, search) }); err != nil {
			t.Error(err)
		}
	})
}

func TestBriefBansCostLittleMoreThanTheyLast(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		bubble(t, replicas, func(t *testing.T) {
			start, banned := time.Now(), new(atomic.Int64)
			calls := load(8, 11*minute).Run(virtualFleet(t, replicas, func(context.Context) error {
				if time.Since(start)%(5*minute) > 5*minute-2*time.Second {
					banned.Add(1)
					return status(403)
				}
				return nil
			}))
			if n := calls.Count(refused); banned.Load() == 0 || n > len(calls)/100 {
				t.Errorf("%d of %d calls were refused", n, len(calls))
			}
		})
	}
}

func TestRetryWaitsOutAShortNamedWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, sent := time.Now(), new(atomic.Int64)
		search := asSearch(retry.Wrap(wrap(t, name, newGate(t), func(ctx context.Context) error {
			if n := sent.Add(1); time.Since(start) < time.Second {
				return traffic.After(time.Duration(n)*40*ms, retryAfter(time.Second))(ctx) // so each 429 extends the wait
			}
			return traffic.Sleep(ctx, 100*ms)
		})))
		call := func() error { return within(5*time.Second, search) }
		late := make(chan error)
		time.AfterFunc(500*ms, func() {
			late <- within(200*ms, search)
			late <- together(30, call) // more than the budget for retries
		})
		go func() { late <- together(10, call) }()
		if r := refusal(t, <-late, engine.CauseSuspended); !r.Asked {
			t.Errorf("a search with too little time got %+v", r)
		}
		if err := errors.Join(<-late, <-late); err != nil || sent.Load() != 50 {
			t.Errorf("%d calls were sent, want 50: %v", sent.Load(), err)
		}
	})
}

func TestAnEngineThatOnlySlowsIsRefusedNothing(t *testing.T) {
	for _, slow := range []traffic.Latency{{Median: 600 * ms}, {Median: 990 * ms}, {Median: 700 * ms, Sigma: 0.3}} {
		bubble(t, slow, func(t *testing.T) {
			refusesNothing(t, load(100, 20*time.Second).Run(virtualFleet(t, 1, during(5*time.Second, time.Hour, traffic.Healthy(slow, 0.02, 1)).Search)))
		})
	}
}

func TestAPausedProcessRefusesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// In the last 3 s of every 10 the process runs nothing, so calls neither start nor end.
		start := time.Now()
		unpause := func() {
			if phase := time.Since(start) % (10 * time.Second); phase > 7*time.Second {
				time.Sleep(10*time.Second - phase)
			}
		}
		valkey, up := sharing(t), traffic.Healthy(traffic.Latency{Median: 150 * ms, Sigma: 0.3}, 0.01, 1)
		paused := through(t, newGate(t, valkey), func(ctx context.Context) error {
			err := up(ctx)
			unpause()
			return errors.Join(err, ctx.Err())
		})
		calls := load(120, 51*time.Second).Run(append(fleet(t, 1, up, valkey), func(context.Context) error {
			unpause()
			return within(time.Second, paused)
		}))
		if refusesNothing(t, calls); calls.Count(func(err error) bool { return errors.Is(err, context.DeadlineExceeded) }) < 30 {
			t.Error("the pauses made too few timeouts to test anything")
		}
	})
}

func TestTrafficIsBackSoonAfterTheNetworkIs(t *testing.T) {
	for kind, down := range map[string]traffic.Search{
		"refused": traffic.After(ms, engine.WithReason(errors.New("no route to host"), engine.ReasonNetwork)), "dropped": traffic.Hang,
	} {
		bubble(t, kind, func(t *testing.T) {
			client, valkey := traffic.VirtualValkey(t)
			outage := during(10*time.Second, 190*time.Second, down)
			time.AfterFunc(outage.From+3*time.Second, func() { valkey.SetError("ERR away") })
			time.AfterFunc(outage.To, func() { valkey.SetError("") })
			calls := load(20, 220*time.Second).Run(fleet(t, 4, outage.Search, gate.WithClient(client)))
			if back := calls.Last(refused) - outage.To; back > 10*time.Second || outage.Wasted.Load() > 250 {
				t.Errorf("traffic was back after %v, and %d calls were wasted", back, outage.Wasted.Load())
			}
		})
	}
}

func TestADeadKeyIsRestedThoughBadQueriesAreNot(t *testing.T) {
	for _, code := range []int{400, 422} {
		bubble(t, code, func(t *testing.T) {
			m := &mock{err: status(code)}
			replicas := virtualFleet(t, 1, m.search)
			refusesNothing(t, load(100, 20*time.Second).Run(replicas))
			m.set(nil)
			refusesNothing(t, load(1, minute).Run(replicas))
			m.set(status(code))
			before := m.count()
			if calls := load(1, time.Hour).Run(replicas); m.count()-before > len(calls)/20 {
				t.Errorf("%d of %d calls were sent", m.count()-before, len(calls))
			}
		})
	}
}

func TestBoughtCreditIsNoticedWithinTheHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := during(0, 10*minute, traffic.After(ms, retryAfter(30*24*time.Hour)))
		last := load(0.1, 2*time.Hour).Run(virtualFleet(t, 1, outage.Search)).Last(refused)
		if last < 55*minute || last > time.Hour+time.Second || outage.Wasted.Load() != 1 {
			t.Errorf("the last refusal was at %v, after %d calls", last, outage.Wasted.Load())
		}
	})
}

// tooLarge has the methods of gRPC's ResourceExhausted for an answer over the client's limit.
type tooLarge struct{}

func (tooLarge) Code() uint32 { return 8 }
func (tooLarge) Message() string {
	return "grpc: received message larger than max (5000000 vs. 4194304)"
}
func (e tooLarge) Error() string        { return e.Message() }
func (e tooLarge) GRPCStatus() tooLarge { return e }

func TestAnAnswerTooLargeForTheClientIsABadRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &mock{err: tooLarge{}}
		search := gateAndRetry(t, newGate(t), m.search)
		for range 20 {
			if v := engine.Judge(within(minute, search)); v.Reason != engine.ReasonBadRequest {
				t.Fatalf("got %+v", v)
			}
			time.Sleep(100 * ms)
		}
		if m.count() != 20 {
			t.Errorf("20 searches made %d calls", m.count())
		}
	})
}

func TestValkeyHearsLittleOfAHealthyReplicaAndNothingOfAnIdleOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, valkey := traffic.VirtualValkey(t)
		outage := during(2*minute, 3*minute, traffic.After(ms, traffic.ErrServer))
		outage.Up = traffic.Healthy(quick, 0.03, 1)
		replicas := fleet(t, 1, outage.Search, gate.WithClient(client))
		commands := func(while func()) int {
			before := valkey.CommandCount()
			while()
			return valkey.CommandCount() - before
		}
		idle := func() { time.Sleep(10 * minute) }
		if n := commands(func() { load(50, minute).Run(replicas) }); n > 100 { // a script and its own commands
			t.Errorf("%d commands in a healthy minute", n)
		}
		load(5, 90*time.Second).Run(replicas) // which ends during the outage
		time.Sleep(10 * time.Second)
		if n := commands(idle); n > 0 {
			t.Errorf("%d commands while idle", n)
		}
	})
}

func TestTheShareOfTrialsAddsNoValkeyCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, valkey := traffic.VirtualValkey(t)
		for _, replica := range fleet(t, 4, (&mock{err: status(500)}).search, gate.WithClient(client)) {
			flood(t, 20*ms, replica)
			time.Sleep(130 * ms)
		}
		commands := func() int {
			before := valkey.CommandCount()
			time.Sleep(minute)
			return valkey.CommandCount() - before
		}
		if _, without, with := commands(), commands(), commands(); with > without*5/4 {
			t.Errorf("%d commands in the second minute of an outage, and %d in the third", without, with)
		}
	})
}

func TestANoteThatCannotBeReadBackIsNotRepeatedWithoutEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, valkey := traffic.VirtualValkey(t)
		g := newGate(t, gate.WithClient(client))
		for range 100 {
			if permit, err := g.Admit(t.Context(), name); err == nil {
				permit.Done(engine.Verdict{Status: engine.StatusError, Reason: engine.NumReasons}, ms)
			}
			time.Sleep(100 * ms)
		}
		before := valkey.CommandCount()
		if time.Sleep(10 * minute); valkey.CommandCount()-before > 200 {
			t.Errorf("%d commands while idle", valkey.CommandCount()-before)
		}
	})
}

func TestCallersCannotSuspendAnEngine(t *testing.T) {
	for kind, call := range map[string]func(traffic.Search) error{
		"short deadlines": func(s traffic.Search) error { return within(30*ms, s) },
		"cancellations": func(s traffic.Search) error {
			ctx, cancel := context.WithCancel(context.Background())
			defer time.AfterFunc(80*ms, cancel).Stop()
			return s(ctx)
		},
	} {
		for _, warm := range []bool{true, false} {
			bubble(t, fmt.Sprint(kind, " warm ", warm), func(t *testing.T) {
				search := through(t, newGate(t), traffic.After(100*ms, nil))
				patient := func() error { return within(time.Second, search) }
				if warm {
					_ = patient()
				}
				calls := load(100, 10*time.Second).Run([]traffic.Search{func(context.Context) error { return call(search) }})
				if err := together(20, patient); err != nil || warm && calls.Count(refused) > 0 {
					t.Errorf("%d calls were refused, and then: %v", calls.Count(refused), err)
				}
			})
		}
	}
}

func TestAHealthyEngineIsRefusedNothing(t *testing.T) {
	for _, failing := range []float64{0.05, 0.5} {
		for _, perSecond := range []float64{2, 20, 500} {
			bubble(t, fmt.Sprint(failing, perSecond), func(t *testing.T) {
				flaky := traffic.Healthy(traffic.Latency{Median: 200 * ms, Sigma: 1}, failing, 1)
				refusesNothing(t, load(perSecond, time.Duration(2000/perSecond)*time.Second).Run(virtualFleet(t, 1, flaky)))
			})
		}
	}
}
