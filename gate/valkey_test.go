package gate_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/logtest"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

// shareEverything has a fleet suspend an engine and an operator overrule it. Operators
// read at readURL.
func shareEverything(t *testing.T, url, readURL string) {
	m, log, reader := &mock{err: retryAfter(time.Hour)}, new(logtest.Log), valkeytest.Client(t, readURL)
	opts := []gate.Option{gate.WithURL(url), gate.WithLogger(log.Logger())}
	replicas := fleet(t, 2, m.search, opts...)
	for _, search := range replicas {
		_ = search(t.Context())
	}
	valkeytest.Eventually(t, "operators see the suspension", func() bool { return suspension(t, reader) != nil })

	m.set(nil)
	operator := newGate(t, opts...)
	passes := func(want bool) func() bool {
		return func() bool {
			return (replicas[0](t.Context()) == nil) == want && (replicas[1](t.Context()) == nil) == want
		}
	}
	valkeytest.Eventually(t, "calls pass", func() bool { return !operator.Resume(name) && passes(true)() })
	suspend(t, valkeytest.Client(t, url), 0)
	valkeytest.Eventually(t, "calls are refused", passes(false))
	if s := suspension(t, reader); s == nil || !s.Operator || !s.Until.IsZero() || log.Count("NOPERM")+log.Count("ERR") > 0 {
		t.Errorf("operators see %v\n%s", s, log)
	}
}

func TestOnEachKindOfServer(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(*testing.T) string{
		"valkey":   func(t *testing.T) string { return valkeytest.Start(t).Addr },
		"cluster":  func(t *testing.T) string { return valkeytest.StartCluster(t)[0].Addr },
		"sentinel": func(t *testing.T) string { return valkeytest.StartSentinel(t).URL },
		"redis": func(t *testing.T) string {
			server := valkeytest.New(t)
			server.Program = "redis-server"
			server.Start()
			return server.Addr
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			url := start(t)
			useAllLimits(t, url, url)
			shareEverything(t, url, url)
		})
	}
}

func TestTheDocumentedACLIsEnoughAndEveryKeyExpires(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/gate.md")
	if err != nil {
		t.Fatal(err)
	}
	server := valkeytest.Start(t)
	server.Do(strings.Fields(string(regexp.MustCompile(`ACL SETUSER gate .*`).Find(page)))...)
	server.Do(strings.Fields("ACL SETUSER reader on >PASSWORD ~engine_stats* +scan +hmget +@connection")...)
	const health = gateKeys + "health"
	server.Do("HSET", health, "old", "answered 1 2 null")
	server.Do("ZADD", gateKeys+"news", "1", "old")
	server.Do("ZADD", gateKeys+"members", "1", "a replica that died long ago")
	server.Do("HSET", gateKeys+"accounts", "account:"+name, "{damaged", "fleet", "?")
	url, readURL := "valkey://gate:PASSWORD@"+server.Addr, "valkey://reader:PASSWORD@"+server.Addr
	useAllLimits(t, url, readURL)
	shareEverything(t, url, readURL)

	keys, _ := server.Do("KEYS", "*").AsStrSlice()
	for _, key := range keys {
		if ttl, _ := server.Do("TTL", key).AsInt64(); ttl <= 0 || !strings.HasPrefix(key, gateKeys) {
			t.Errorf("key %s has the TTL %d", key, ttl)
		}
	}
	if kept, _ := server.Do("HEXISTS", health, "old").AsBool(); kept {
		t.Error("an engine whose notes have expired is kept")
	}
	if n, _ := server.Do("ZCARD", gateKeys+"members").AsInt64(); n != 2 {
		t.Errorf("%d replicas with limits are counted, and 2 run", n)
	}
}

func TestAHungValkeyDelaysNoCall(t *testing.T) {
	t.Parallel()
	proxy := valkeytest.StartProxy(t, valkeytest.Start(t).Addr)
	m, log := &mock{err: traffic.ErrServer}, new(logtest.Log)
	search := fleet(t, 1, m.search, gate.WithURL(proxy.Addr), gate.WithLogger(log.Logger()))[0]
	proxy.Set(valkeytest.Hang)
	err := untilRefused(t, search)
	_ = refusal(t, err, engine.CauseSuspended)
	m.set(nil)
	valkeytest.Eventually(t, "calls pass, and the log tells of Valkey", func() bool {
		return search(t.Context()) == nil && log.Count("cannot use Valkey") > 0
	})
}

func TestRelease2AndThisOneDoNotLockEachOtherOut(t *testing.T) {
	t.Parallel()
	addr, m := valkeytest.Start(t).Addr, new(mock)
	old := startRelease2(t, addr)
	shareEverything(t, addr, addr)
	time.Sleep(500 * ms) // for release 2 to poll
	if passed := old(5); passed != 5 {
		t.Errorf("release 2 let %d of 5 calls pass", passed)
	}
	newGate(t, gate.WithURL(addr)).Resume(name)
	if passed := old(-5); passed != 1 {
		t.Errorf("release 2 let %d calls reach a rate limit", passed)
	}
	time.Sleep(500 * ms) // for release 2 to tell
	if err := fleet(t, 1, m.search, gate.WithURL(addr))[0](t.Context()); err != nil {
		t.Error(err)
	}
}
