package gate_test

import (
	"context"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/testkit/logtest"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
)

// paidBy returns search behind g, charged to an account.
func paidBy(t *testing.T, account, engineName string, g *gate.Gate, search traffic.Search) traffic.Search {
	return asSearch(wrap(t, engineName, g, search, otelsearch.WithCharge(func(context.Context, none) engine.Charge { return engine.Charge{Account: account} })))
}

func TestOneKeysTroubleRestsOnlyThatKey(t *testing.T) {
	const secret = "sk-live-4242"
	for _, err := range []error{status(401), status(402), status(429), retryAfter(24 * time.Hour)} {
		bubble(t, err, func(t *testing.T) {
			client, valkey := traffic.VirtualValkey(t)
			log := new(logtest.Log)
			g := newGate(t, gate.WithClient(client), gate.WithLogger(slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))))
			dead, up := paidBy(t, secret, name, g, (&mock{err: err}).search), new(mock).search
			refusedWith := untilRefused(t, dead)
			r := refusal(t, refusedWith, engine.CauseSuspended)
			time.Sleep(100 * ms)
			if s := suspension(t, client); s != nil {
				t.Errorf("operators see that the engine is %v", s)
			}
			refusesNothing(t, load(50, 300*ms).Run([]traffic.Search{paidBy(t, "another", name, g, up), through(t, g, up), paidBy(t, secret, "other", g, up)}))
			_ = refusal(t, dead(t.Context()), engine.CauseSuspended)
			if out := refusedWith.Error() + log.String() + valkey.Dump(); r.Account == "" || log.Count("account="+r.Account) != 1 || strings.Contains(out, secret) {
				t.Errorf("the account is %q in:\n%s", r.Account, out)
			}
			if !g.Resume(name) || refused(dead(t.Context())) {
				t.Error("Resume does not end the account's rest")
			}
		})
	}
}

func TestATenantsErrorsThatOutrunItsAnswersRestNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, slow := newGate(t), traffic.Latency{Median: 2 * time.Second}
		_ = through(t, g, traffic.After(slow.Median, nil))(t.Context())
		flaky := traffic.Healthy(slow, 0.2, 1)
		refusesNothing(t, traffic.Load{PerSecond: 100, For: 5 * time.Second}.Run([]traffic.Search{
			paidBy(t, "tenant", name, g, func(ctx context.Context) error {
				if flaky(ctx) != nil {
					return status(429)
				}
				return nil
			}),
		}))
	})
}

func TestAnOutageRestsTheEngineForEveryAccount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, m := newGate(t), &mock{err: status(503)}
		_ = untilRefused(t, paidBy(t, "a", name, g, m.search), paidBy(t, "b", name, g, m.search))
		if r := refusal(t, paidBy(t, "c", name, g, m.search)(t.Context()), engine.CauseSuspended); r.Account != "" {
			t.Errorf("got %+v", r)
		}
	})
}

func TestEnginesOnOneDeclaredAccountShareItsRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		m := &mock{err: retryAfter(minute)}
		g := newGate(t, gate.WithClient(client), gate.WithLimits("paid", gate.Limits{PerDay: 100}))
		_ = paidBy(t, "paid", name, g, m.search)(t.Context())
		if r := refusal(t, paidBy(t, "paid", "news", g, m.search)(t.Context()), engine.CauseSuspended); r.Account != "paid" {
			t.Errorf("got %+v", r)
		}
		time.Sleep(time.Second)
		if suspension(t, client) == nil {
			t.Error("operators do not see that the engine's only account is resting")
		}
	})
}

func TestAMillionAccountsTakeBoundedMemory(t *testing.T) {
	heap := func() int64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	synctest.Test(t, func(t *testing.T) {
		client, valkey := traffic.VirtualValkey(t)
		g, call, before := newGate(t, gate.WithClient(client)), callpath.Dispatch(t.Context(), nil), heap()
		for i := range 1_000_000 {
			call.Charge.Account = strconv.Itoa(i)
			permit, err := g.Admit(call, name)
			if err != nil || !call.Undeclared {
				t.Fatal(err, call.Undeclared)
			}
			permit.Done(engine.Verdict{Status: engine.StatusRateLimited, RetryAfter: time.Hour}, 0)
		}
		time.Sleep(5 * time.Second)
		if grown := heap() - before; grown > 16<<20 || len(valkey.Keys()) > 0 {
			t.Errorf("the heap grew by %d MB, and Valkey has %q", grown>>20, valkey.Keys())
		}
		if _, err := g.Admit(call, name); !refused(err) {
			t.Error("the latest account is forgotten")
		}
	})
}

func TestLimitsThatNoCallUsesAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits, log, m := gate.Limits{PerDay: 1}, new(logtest.Log), new(mock)
		g := newGate(t, gate.WithLogger(log.Logger()),
			gate.WithLimits("Brave", limits), gate.WithLimits("bnig", limits), gate.WithLimits("used", limits), gate.WithLimits("shared", limits))
		time.Sleep(time.Hour)
		if log.String() != "" {
			t.Errorf("with no calls at all: %s", log)
		}
		_, _ = g.Admit(t.Context(), "used")
		_, _ = g.Admit(t.Context(), name)
		_, _ = paidBy(t, "shared", "web", g, m.search)(t.Context()), paidBy(t, "bing", "web", g, m.search)(t.Context())
		if log.Count("engine=brave declared=Brave") != 1 {
			t.Errorf("a name in the wrong case: %s", log)
		}
		time.Sleep(time.Hour)
		if log.Count("accounts=[bnig]") != 1 {
			t.Errorf("a mistyped name: %s", log)
		}
	})
}
