package gate_test

import (
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/stats"
)

// drain calls all replicas at once, each until it is refused.
func drain(replicas ...traffic.Search) {
	var callers sync.WaitGroup
	for _, search := range replicas {
		for range 3 {
			callers.Go(func() {
				for !refused(within(time.Minute, search)) { //nolint:revive // the condition is the work
				}
			})
		}
	}
	callers.Wait()
}

func readGate(t *testing.T, url string, opts ...stats.Option) stats.Gate {
	t.Helper()
	reader, err := stats.NewReader(append(opts, stats.WithURL(url))...)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	gates, err := reader.Gates(t.Context(), []string{name})
	if err != nil {
		t.Fatal(err)
	}
	return append(gates, stats.Gate{})[0]
}

// useEverything makes a fleet use each operation of the script, and restarts it
// half way. Operators read at readURL.
func useEverything(t *testing.T, url, readURL string) {
	m, log := new(mock), new(logbook)
	opts := []gate.Option{gate.WithURL(url), log.option(), gate.WithLimits(name, gate.Limits{PerSecond: 500, PerMonth: 60})}
	first := newGate(t, opts...)
	search := through(t, first, m.search)
	for range 20 {
		_ = within(time.Minute, search)
	}
	m.set(traffic.ErrServer)
	_ = within(time.Minute, search)
	time.Sleep(50 * ms) // for the streak to be reported
	m.set(retryAfter(time.Hour))
	_ = within(time.Minute, search)
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if g := readGate(t, readURL); g.Suspension == nil || len(g.Quotas) != 1 || g.Quotas[0].Left != 38 {
		t.Fatalf("operators see %+v\n%s", g, log)
	}

	m.set(nil)
	operator, restarted := newGate(t, opts...), fleet(t, 2, m.search, opts...)
	valkeytest.Eventually(t, "a restarted replica can end the suspension", func() bool { return operator.Resume(name) })
	valkeytest.Eventually(t, "the quota is spent", func() bool {
		drain(restarted...)
		return readGate(t, readURL).Quotas[0].Left == 0
	})
	if m.count() > 60 || m.count() < 57 || log.count("NOPERM")+log.count("ERR") > 0 {
		t.Errorf("%d calls of 60 were made\n%s", m.count(), log)
	}
}

func TestOnEachKindOfServer(t *testing.T) {
	t.Parallel()
	valkeytest.Both(t, func(t *testing.T, addr string) { useEverything(t, addr, addr) })
	t.Run("redis", func(t *testing.T) {
		server := valkeytest.New(t)
		server.Program = "redis-server"
		server.Start()
		useEverything(t, server.Addr, server.Addr)
	})
	t.Run("cluster", func(t *testing.T) {
		addr := valkeytest.StartCluster(t)[0].Addr
		useEverything(t, addr, addr)
	})
}

func TestTheDocumentedACLIsEnoughAndEveryKeyExpires(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/gate.md")
	if err != nil {
		t.Fatal(err)
	}
	rule := strings.Fields(string(regexp.MustCompile(`ACL SETUSER gate .*`).Find(page)))
	server := valkeytest.Start(t)
	server.Do(rule...)
	server.Do(strings.Fields("ACL SETUSER reader on >PASSWORD ~engine_stats* +scan +hmget +@connection")...)
	// A record from long ago and a replica that died, for the gate to clear away.
	server.Do("HSET", "engine_stats_gate:{engine_stats}:records", "day:old", "1 1 0 1 1")
	server.Do("ZADD", "engine_stats_gate:{engine_stats}:changes", "1", "day:old")
	server.Do("ZADD", "engine_stats_gate:{engine_stats}:replicas", "1", "dead")
	useEverything(t, "valkey://gate:PASSWORD@"+server.Addr, "valkey://reader:PASSWORD@"+server.Addr)

	keys, _ := server.Do("KEYS", "*").AsStrSlice()
	for _, key := range keys {
		if ttl, _ := server.Do("TTL", key).AsInt64(); ttl <= 0 || strings.HasPrefix(key, "engine_stats:") {
			t.Errorf("key %s has the TTL %d", key, ttl)
		}
	}
	if old, _ := server.Do("HEXISTS", "engine_stats_gate:{engine_stats}:records", "day:old").AsBool(); old || len(keys) != 4 {
		t.Errorf("the old record is kept: %v; the keys are %q", old, keys)
	}
	for _, command := range rule {
		if strings.HasPrefix(command, "+") && command != "+ping" && command != "+select" && !server.Says("cmdstat_"+command[1:]+":", "INFO", "commandstats") {
			t.Errorf("the ACL allows %s, which is not used", command)
		}
	}
}

func TestPrefixesKeepFleetsApart(t *testing.T) {
	t.Parallel()
	addr := valkeytest.Start(t).Addr
	m := new(mock)
	drain(fleet(t, 1, m.search, gate.WithURL(addr), perDay(5))...)
	drain(fleet(t, 1, m.search, gate.WithURL(addr), perDay(7), gate.WithPrefix("shop:"))...)
	if g := readGate(t, addr, stats.WithPrefix("shop")); m.count() != 12 || g.Quotas[0].Limit != 7 {
		t.Errorf("%d calls were made, and operators see %+v", m.count(), g)
	}
}

func TestAQuotaHoldsWhenValkeyRestartsEmpty(t *testing.T) {
	t.Parallel()
	server := valkeytest.Start(t)
	m := new(mock)
	replicas := fleet(t, 3, m.search, gate.WithURL(server.Addr), perDay(300))
	for i := range 120 {
		_ = within(time.Minute, replicas[i%3])
	}
	server.Kill()
	if drain(replicas...); m.count() < 150 {
		t.Errorf("only %d calls were made by the time that the shares ran out", m.count())
	}
	server.Start()
	valkeytest.Eventually(t, "the rest of the quota is used", func() bool {
		drain(replicas...)
		return m.count() >= 285
	})
	if drain(replicas...); m.count() > 300 {
		t.Errorf("%d calls of 300 were made", m.count())
	}
}

func TestAQuotaHoldsWhenOneReplicaIsCutOff(t *testing.T) {
	t.Parallel()
	addr := valkeytest.Start(t).Addr
	proxy := valkeytest.StartProxy(t, addr)
	m := new(mock)
	connected := fleet(t, 2, m.search, gate.WithURL(addr), perDay(300))
	cutOff := fleet(t, 1, m.search, gate.WithURL(proxy.Addr), perDay(300))
	proxy.Set(valkeytest.Hang)
	time.Sleep(2 * time.Second) // for the others to miss it
	if drain(append(connected, cutOff...)...); m.count() > 300 {
		t.Errorf("%d calls of 300 were made", m.count())
	}
	proxy.Set(valkeytest.Pass)
	valkeytest.Eventually(t, "the rest of the quota is used", func() bool {
		drain(connected...)
		return m.count() >= 285
	})
	if drain(append(connected, cutOff...)...); m.count() > 300 {
		t.Errorf("in the end, %d calls of 300 were made", m.count())
	}
}

func TestAHungValkeyDelaysOnlyDeclaredLimitsAndOnce(t *testing.T) {
	t.Parallel()
	proxy := valkeytest.StartProxy(t, valkeytest.Start(t).Addr)
	m, log := new(mock), new(logbook)
	free := fleet(t, 1, m.search, gate.WithURL(proxy.Addr))[0]
	limited := fleet(t, 1, m.search, gate.WithURL(proxy.Addr), log.option(), gate.WithLimits(name, gate.Limits{PerSecond: 1e5, PerDay: 1000}))[0]
	proxy.Set(valkeytest.Hang)

	// If each call waited even briefly, these would take far longer than the deadline.
	start := time.Now()
	for range 100 {
		for _, search := range []traffic.Search{free, limited} {
			if err := within(time.Minute, search); err != nil {
				t.Fatal(err)
			}
		}
	}
	m.set(traffic.ErrServer)
	_, err := untilRefused(t, free)
	_ = refusal(t, err, engine.CauseSuspended)
	if took := time.Since(start); took > 10*time.Second || log.count("cannot use Valkey") != 1 {
		t.Errorf("the calls took %v\n%s", took, log)
	}
}

func TestASuspensionAndAQuotaOutliveAFailover(t *testing.T) {
	t.Parallel()
	set := valkeytest.StartSentinel(t)
	m := &mock{err: retryAfter(time.Hour)}
	_ = within(time.Minute, fleet(t, 1, m.search, gate.WithURL(set.URL), perDay(10))[0])
	set.Primary.Kill()
	valkeytest.Eventually(t, "the replica is promoted", func() bool {
		primary, _ := set.Sentinel.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", "stats").AsStrSlice()
		return primary[1] == valkeytest.Port(set.Replica.Addr)
	})
	valkeytest.Eventually(t, "the new primary has both", func() bool {
		g := readGate(t, set.URL)
		return g.Suspension != nil && len(g.Quotas) == 1 && g.Quotas[0].Left == 9
	})
}
