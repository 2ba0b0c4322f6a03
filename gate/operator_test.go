package gate_test

import (
	"fmt"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valkey-io/valkey-go"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/gatestore"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/logtest"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/stats"
)

// suspension returns what operators see of the engine.
func suspension(t *testing.T, client valkey.Client) *stats.Suspension {
	t.Helper()
	reader, err := stats.NewReader(stats.WithClient(client))
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	gates, err := reader.Gates(t.Context(), []string{name})
	if err != nil {
		t.Fatal(err)
	}
	return append(gates, stats.Gate{})[0].Suspension
}

// suspend does what "enginestats suspend" does.
func suspend(t *testing.T, client valkey.Client, d time.Duration) {
	t.Helper()
	if _, err := gatestore.New(valkeyconn.Borrow(client), store.DefaultLayout()).Suspend(t.Context(), name, d); err != nil {
		t.Fatal(err)
	}
}

func TestOperatorsSeeOneSuspensionWithItsCurrentReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		m := new(mock)
		replicas := fleet(t, 3, m.search, gate.WithClient(client))
		after := func(err error) *stats.Suspension {
			m.set(err)
			load(20, 30*time.Second).Run(replicas)
			return suspension(t, client)
		}
		healthy, down, lockedOut, mended := after(nil), after(status(503)), after(status(401)), after(nil)
		if healthy != nil || down == nil || lockedOut == nil || mended != nil {
			t.Fatalf("got %v, %v, %v and %v", healthy, down, lockedOut, mended)
		}
		if down.Why() != "server" || lockedOut.Why() != "auth" || !lockedOut.Since.Equal(down.Since) || !lockedOut.Until.After(down.Until) {
			t.Errorf("got %v, and then %v", down, lockedOut)
		}
	})
}

func TestAnOperatorsSuspensionHoldsThroughRestartsUntilItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := traffic.VirtualValkey(t)
		m := new(mock)
		replicas := fleet(t, 2, m.search, gate.WithClient(client))
		suspend(t, client, 2*minute)
		end := time.Now().Add(2 * minute)
		for _, c := range load(20, 10*time.Second).Run(replicas) {
			if c.At > 2500*ms && !refused(c.Err) {
				t.Fatalf("a call passed at %v", c.At)
			}
		}
		server.FlushAll()
		load(5, 30*time.Second).Run(replicas)

		restarted := fleet(t, 1, m.search, gate.WithClient(client))
		r, s := refusal(t, restarted[0](t.Context()), engine.CauseSuspended), suspension(t, client)
		if !r.Operator || end.Sub(r.Until).Abs() > ms || s == nil || !s.Operator || !s.Until.Equal(r.Until) {
			t.Fatalf("callers get %+v, and operators see %v", r, s)
		}
		time.Sleep(time.Until(end) + 2*ms)
		refusesNothing(t, load(20, time.Second).Run(append(replicas, restarted...)))
	})
}

func TestResumeEndsEverythingOnEveryReplica(t *testing.T) {
	for kind, down := range map[string]func() traffic.Search{
		"a bad key":    func() traffic.Search { return traffic.After(ms, status(401)) },
		"a named wait": func() traffic.Search { return traffic.After(ms, retryAfter(time.Hour)) },
		"a limit":      func() traffic.Search { return traffic.Queue(1, traffic.Latency{Median: 200 * ms}, 1) },
		"an operator":  func() traffic.Search { return nil },
	} {
		bubble(t, kind, func(t *testing.T) {
			client, _ := traffic.VirtualValkey(t)
			log := new(logtest.Log)
			outage := during(0, minute+time.Second, down())
			if outage.Down == nil {
				outage.Down = outage.Up
				suspend(t, client, 0)
			}
			replicas, operator := fleet(t, 2, outage.Search, gate.WithClient(client), gate.WithLogger(log.Logger())), newGate(t, gate.WithClient(client))
			if last := load(15, minute).Run(replicas).Last(refused); last < 55*time.Second {
				t.Fatalf("the last refusal was at %v", last)
			}
			if operator.Resume("other") || !operator.Resume(name) || operator.Resume(name) {
				t.Error("Resume misreports whether anything was in force")
			}
			time.Sleep(2500 * ms)
			for _, search := range replicas {
				if err := together(20, func() error { return within(time.Second, search) }); err != nil {
					t.Fatal(err)
				}
			}
			if s := suspension(t, client); s != nil || log.Count("engine suspended") != log.Count("engine resumed") {
				t.Errorf("operators see %v\n%s", s, log)
			}
		})
	}
}

func TestAnOldResumeEndsNoNewSuspension(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		m := &mock{err: retryAfter(time.Hour)}
		idle := fleet(t, 1, m.search, gate.WithClient(client))
		newGate(t, gate.WithClient(client)).Resume(name)
		time.Sleep(minute)
		if load(5, minute).Run(idle); m.count() != 1 || suspension(t, client) == nil {
			t.Errorf("%d calls were made", m.count())
		}
	})
}

func TestEveryGaugeThatRisesReturnsToZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		reader := sdkmetric.NewManualReader()
		g := newGate(t, gate.WithClient(client), gate.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
		collect := func() map[string]int64 {
			var data metricdata.ResourceMetrics
			if err := reader.Collect(t.Context(), &data); err != nil {
				t.Fatal(err)
			}
			got := map[string]int64{}
			for _, m := range data.ScopeMetrics[0].Metrics {
				for _, p := range m.Data.(metricdata.Gauge[int64]).DataPoints {
					got[fmt.Sprintf("%s{%s}", m.Name, p.Attributes.Encoded(attribute.DefaultEncoder()))] = min(p.Value, 1)
				}
			}
			return got
		}
		const (
			suspended = "search.gate.suspended{search.engine.name=brave}"
			limit     = "search.gate.concurrency.limit{search.engine.name=brave}"
			reason    = "search.gate.suspension.reason{search.engine.name=brave,search.reason="
		)
		want := map[string]int64{"search.gate.connected{}": 1}
		check := func(changes map[string]int64) {
			t.Helper()
			if maps.Copy(want, changes); !maps.Equal(collect(), want) {
				t.Fatalf("got %v\nwant %v", collect(), want)
			}
		}
		load(100, 10*time.Second).Run([]traffic.Search{through(t, g, traffic.Queue(2, quick, 1))})
		check(map[string]int64{suspended: 0, limit: 1})
		search := through(t, g, (&mock{err: retryAfter(time.Hour)}).search)
		_ = search(t.Context())
		check(map[string]int64{suspended: 1, reason + "rate_limited}": 1})
		suspend(t, client, 0)
		time.Sleep(minute)
		check(map[string]int64{suspended: 0, limit: 0, reason + "rate_limited}": 0, reason + "operator}": 1})
		g.Resume(name)
		check(map[string]int64{reason + "operator}": 0})
	})
}

func TestAResumeThatIsRepeatedUndoesNoLaterSuspension(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		g := newGate(t, gate.WithClient(client))
		time.Sleep(time.Second)
		g.Resume(name)
		suspend(t, client, 0) // within the same millisecond
		if load(5, 10*time.Second).Run([]traffic.Search{through(t, g, new(mock).search)}); suspension(t, client) == nil {
			t.Error("the suspension is gone")
		}
	})
}
