package gate_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/retry"
)

func perSecond(n float64) gate.Option { return gate.WithLimits(name, gate.Limits{PerSecond: n}) }
func perDay(n int64) gate.Option      { return gate.WithLimits(name, gate.Limits{PerDay: n}) }

func TestTheFleetKeepsToTheRateAndUsesIt(t *testing.T) {
	for _, c := range []struct {
		replicas int
		rate     float64
		length   time.Duration
	}{{3, 1, 12 * time.Second}, {3, 20, 5 * time.Second}, {1, 1000, 2 * time.Second}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := new(mock)
				replicas := virtualFleet(t, c.replicas, m.search, perSecond(c.rate))
				calls := traffic.Load{PerSecond: 5 * c.rate, For: c.length, Deadline: time.Second}.Run(replicas)
				if most := m.busiestSecond(); float64(most) > c.rate {
					t.Errorf("%d calls came in one second", most)
				}
				if n := calls.Answered(0, c.length); float64(n) < 0.9*c.rate*c.length.Seconds() {
					t.Errorf("only %d calls were made", n)
				}
				for _, call := range calls {
					if call.Err != nil && (refusal(t, call.Err, engine.CauseRate).Until.IsZero() || call.Took > 0) {
						t.Fatalf("%v, after %v", call.Err, call.Took)
					}
				}
			})
		})
	}
}

func TestACallWithNoDeadlineWaitsForItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := new(mock)
		calls := traffic.Load{PerSecond: 200, For: time.Second}.Run(virtualFleet(t, 1, m.search, perSecond(1)))
		if n := calls.Answered(0, time.Duration(len(calls))*1100*ms); n != len(calls) || m.busiestSecond() != 1 {
			t.Errorf("%d of %d calls were answered in time, and %d in one second", n, len(calls), m.busiestSecond())
		}
	})
}

func TestCallersWhoCancelWasteNoTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := new(mock)
		search := through(t, newGate(t, perSecond(2)), m.search)
		calls := traffic.Load{PerSecond: 20, For: 30 * time.Second}.Run([]traffic.Search{func(ctx context.Context) error {
			ctx, cancel := context.WithCancel(ctx)
			defer time.AfterFunc(time.Second, cancel).Stop()
			return search(ctx)
		}})
		gaveUp := calls.Count(func(err error) bool { return refused(err) && errors.Is(err, context.Canceled) })
		if m.count() < 54 || m.busiestSecond() > 2 || gaveUp+m.count() != len(calls) {
			t.Errorf("of %d calls, %d were made and %d gave up", len(calls), m.count(), gaveUp)
		}
	})
}

func TestReplicasTakeTurnsWhileValkeyIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := traffic.VirtualValkey(t)
		m, log := new(mock), new(logbook)
		replicas := fleet(t, 3, m.search, gate.WithClient(client), perSecond(1), log.option())
		server.SetError("LOADING")
		traffic.Load{PerSecond: 20, For: 30 * time.Second, Deadline: time.Second}.Run(replicas)
		if m.count() < 27 || m.busiestSecond() > 1 {
			t.Errorf("%d calls were made in 30 s, and %d in one second", m.count(), m.busiestSecond())
		}
		server.SetError("")
		time.Sleep(5 * time.Second)
		if log.count("cannot use Valkey") != 3 || log.count("can use Valkey again") != 3 {
			t.Errorf("each replica should say each once:\n%s", log)
		}
	})
}

func TestAQuotaStartsAfreshWithItsPeriod(t *testing.T) {
	zone := time.FixedZone("", -8*60*60)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2000, 2, 26, 12, 0, 0, 0, zone)))
		search := through(t, newGate(t, gate.WithLocation(zone), gate.WithLimits(name, gate.Limits{PerDay: 10, PerMonth: 25})), new(mock).search)
		for _, want := range []struct{ calls, month, day int }{{10, 2, 27}, {10, 2, 28}, {5, 3, 1}, {10, 3, 2}} {
			calls, err := untilRefused(t, search)
			until := refusal(t, err, engine.CauseQuota).Until
			if calls != want.calls || !until.Equal(time.Date(2000, time.Month(want.month), want.day, 0, 0, 0, 0, zone)) {
				t.Fatalf("%d calls passed, and then: %v; want %+v", calls, err, want)
			}
			time.Sleep(time.Until(until))
		}
	})
}

func TestASharedQuotaStartsAfreshAtMidnight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(24*time.Hour - 2*time.Second)
		replicas := virtualFleet(t, 2, new(mock).search, perDay(10))
		for range 2 {
			if calls, _ := untilRefused(t, replicas...); calls != 10 {
				t.Errorf("%d calls passed", calls)
			}
			time.Sleep(2 * time.Second)
		}
	})
}

func TestRetriesAreChargedAndRefusalsAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &mock{err: retryAfter(100 * ms)}
		search := through(t, newGate(t, perDay(20)), m.search)
		attempts := 0
		retrying := retry.Wrap(engine.Func(func(ctx context.Context, _ int) (int, error) {
			attempts++
			return 0, search(ctx)
		}))
		for range 100 {
			_, _ = retrying.Search(t.Context(), 0)
			time.Sleep(30 * ms)
		}
		attempts = 0
		_, err := retrying.Search(t.Context(), 0)
		if _ = refusal(t, err, engine.CauseQuota); m.count() != 20 || attempts != 1 {
			t.Errorf("%d calls were made, and a refused one was tried %d times", m.count(), attempts)
		}
	})
}
