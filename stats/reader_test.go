package stats_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/alicebob/miniredis/v2"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/testkit/vectors"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/stats"
)

var (
	june10 = time.Date(2026, 6, 10, 0, 0, 0, 0, time.UTC)
	noon   = june10.Add(12 * time.Hour)
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newReader(t *testing.T, url string, opts ...stats.Option) *stats.Reader {
	r := must(stats.NewReader(append(opts, stats.WithURL(url))...))
	t.Cleanup(r.Close)
	return r
}

func read(t *testing.T, r *stats.Reader, q stats.Query) stats.Result {
	t.Helper()
	result, err := r.Read(t.Context(), q)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// write stores days, and returns them in the order in which they are read.
func write(t *testing.T, url string, layout store.Layout, days []stats.Day) []stats.Day {
	t.Helper()
	if err := seed.Write(t.Context(), valkeytest.Client(t, url), layout, days); err != nil {
		t.Fatal(err)
	}
	slices.SortStableFunc(days, func(a, b stats.Day) int { return strings.Compare(a.Engine, b.Engine) })
	return days
}

func sameDays(t *testing.T, got, want []stats.Day) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("read %d days, want %d", len(got), len(want))
	}
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("read %+v with %+v\nwant %+v with %+v", got[i], got[i].Detail, want[i], want[i].Detail)
		}
	}
}

func TestEveryTopologyReadsWhatWasStored(t *testing.T) {
	for name, start := range map[string]func(*testing.T) string{
		"miniredis":  func(t *testing.T) string { return miniredis.RunT(t).Addr() },
		"standalone": func(t *testing.T) string { return valkeytest.Start(t, `rename-command KEYS ""`).Addr },
		"sentinel":   func(t *testing.T) string { return valkeytest.StartSentinel(t).URL },
		"cluster":    func(t *testing.T) string { return valkeytest.StartCluster(t)[0].Addr },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			days := seed.Sample(noon, 60) // more than one batch
			for _, name := range []string{"a}b", "a{b}c", "{}", "a:b *?[", "\x00\r\n\xff", strings.Repeat("long", 99)} {
				days = append(days, stats.Day{Engine: name, Start: june10, Totals: stats.Totals{Queries: 2, TotalScore: -5}})
			}
			url := start(t)
			days = write(t, url, store.DefaultLayout(), days)
			r := newReader(t, url)

			q := stats.Query{Last: noon, Days: 60, HourDays: 60}
			scanned := read(t, r, q)
			sameDays(t, scanned.Days, days)
			for _, d := range days {
				q.Engines = append(q.Engines, d.Engine, "absent")
			}
			named := read(t, r, q)
			sameDays(t, named.Days, days)
			if problems := slices.Concat(scanned.Problems, named.Problems); len(problems) > 0 {
				t.Errorf("problems: %v", problems)
			}
		})
	}
}

func TestRangesAndHoursAreThoseAskedFor(t *testing.T) {
	addr := miniredis.RunT(t).Addr()
	write(t, addr, store.DefaultLayout(), seed.Sample(noon, 10))
	r := newReader(t, addr)
	rng := rand.New(rand.NewPCG(1, 2))
	for range 30 {
		back, q := rng.IntN(12), stats.Query{Days: rng.IntN(12), HourDays: rng.IntN(12)}
		if q.Last = noon.AddDate(0, 0, -back); rng.IntN(2) == 0 {
			q.Engines = []string{"web"}
		}
		var got, want []string
		for _, d := range read(t, r, q).Days {
			if d.Engine == "web" {
				got = append(got, fmt.Sprint(d.Start.Day(), len(d.Detail.Hours) > 0))
			}
		}
		for n := min(max(q.Days, 1), 10-back) - 1; n >= 0; n-- {
			want = append(want, fmt.Sprint(10-back-n, n < q.HourDays))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%+v: got %q, want %q", q, got, want)
		}
	}

	spans := must(r.Engines(t.Context()))
	if want := (stats.Span{Engine: "videos", First: june10.AddDate(0, 0, -1), Last: june10}); len(spans) != 6 || spans[3] != want {
		t.Errorf("spans = %v, want six with %v", spans, want)
	}
}

func TestPrefixIsLiteralAndDaysFollowTheZone(t *testing.T) {
	addr := valkeytest.Start(t).Addr
	berlin := must(time.LoadLocation("Europe/Berlin"))
	now := time.Date(2026, 10, 26, 12, 0, 0, 0, berlin) // the day before has 25 hours
	write(t, addr, store.Layout{Prefix: "ab-stats", TTL: time.Hour, Location: berlin}, seed.Sample(now, 1))
	days := write(t, addr, store.Layout{Prefix: `[a]?*stats`, TTL: time.Hour, Location: berlin}, seed.Sample(now, 3))

	r := newReader(t, addr, stats.WithPrefix(`[a]?*stats`), stats.WithLocation(berlin))
	result := read(t, r, stats.Query{Last: now.UTC(), Days: 3, HourDays: 3})
	sameDays(t, result.Days, days)
	if hours := len(result.Days[4].Detail.Hours); hours != 25 || len(result.Problems) > 0 {
		t.Errorf("%d hours, want 25; problems: %v", hours, result.Problems)
	}
}

func TestExporterAddsToASeededToday(t *testing.T) {
	valkeytest.Both(t, func(t *testing.T, addr string) {
		zone := time.FixedZone("noon", 12*3600-int(time.Now().Unix()%86400)) // far from midnight
		replay := func() map[string]map[string]int64 {
			e := must(exporter.New(exporter.WithURL(addr), exporter.WithLocation(zone)))
			provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(e)))
			want := vectors.Replay(t, provider)
			if err := provider.Shutdown(t.Context()); err != nil {
				t.Fatal(err)
			}
			return want
		}
		r := newReader(t, addr, stats.WithLocation(zone))
		check := func(want map[string]map[string]int64, times int64) []stats.Day {
			days := read(t, r, stats.Query{HourDays: 1}).Days
			if len(days) != len(want) {
				t.Fatalf("read %d engines, want %d", len(days), len(want))
			}
			for _, d := range days {
				for i, got := range []int64{d.Queries, d.ResultsReturned, d.Errors, d.RateLimited, d.TotalLatencyMS, d.TotalScore} {
					if field := store.HashFields[i]; got != times*want[d.Engine][field] {
						t.Errorf("%s %s = %d, want %d times %d", d.Engine, field, got, times, want[d.Engine][field])
					}
				}
				var inBuckets, inHours int64
				for _, b := range d.Detail.Latency {
					inBuckets += b.Calls
				}
				for _, h := range d.Detail.Hours {
					inHours += h.Calls()
				}
				if d.Detail.Calls() != d.Queries || inBuckets != d.Queries || inHours != d.Queries || d.Detail.Score != d.TotalScore {
					t.Errorf("%+v has the detail %+v", d, d.Detail)
				}
			}
			return days
		}
		days := check(replay(), 1)
		client := valkeytest.Client(t, addr)
		client.Do(t.Context(), client.B().Flushall().Build())
		write(t, addr, store.Layout{Prefix: "engine_stats", TTL: time.Hour, Location: zone}, days)
		check(replay(), 2)
	})
}

func TestBrokenKeysAreReportedAndSkipped(t *testing.T) {
	server := valkeytest.Start(t)
	keys := func(engine string) store.Keys { return store.DefaultLayout().Keys(engine, noon) }
	want := map[string]string{}
	for _, c := range []struct{ key, command, reason string }{
		{"engine_stats:notes", "SET x", "not engine_stats:ENGINE:YYYY-MM-DD"},
		{"engine_stats:a:2026-13-01", "HSET queries 1", "not a date"},
		{keys("string").Hash, "SET x", "not a hash"},
		{keys("other").Hash, "HSET colour red", "no count of queries"},
		{keys("part").Hash, "HSET errors 2", "no count of queries"},
		{keys("float").Hash, "HSET queries 1.5", `queries is "1.5"`},
		{keys("negative").Hash, "HSET queries 1 errors -1", `errors is "-1"`},
		{keys("d-list").Detail, "RPUSH x", "not a hash"},
		{keys("d-newer").Detail, "HSET v 2 day 0:1", `format "2"`},
		{keys("d-row").Detail, "HSET v 1 day 0=1", "field day"},
		{keys("d-hour").Detail, "HSET v 1 day 0:1 h3 0:9223372036854775807", "field h3"},
		{keys("d-later").Detail, "HSET v 1 epoch 3 new x day 999:4", ""},
	} {
		server.Do(slices.Insert(strings.Fields(c.command), 1, c.key)...)
		if c.reason != "" {
			want[c.key] = c.reason
		}
	}
	for _, engine := range []string{"d-list", "d-newer", "d-row", "d-hour", "d-later"} {
		server.Do("HSET", keys(engine).Hash, "queries", "3")
	}

	result := read(t, newReader(t, server.Addr), stats.Query{Last: noon, HourDays: 1})
	for _, p := range result.Problems {
		if reason, ok := want[p.Key]; !ok || !strings.Contains(p.Reason, reason) {
			t.Errorf("%v, want the reason %q", p, reason)
		}
	}
	if len(result.Problems) != len(want) || len(result.Days) != 5 {
		t.Errorf("got %+v, want five days and %d problems", result, len(want))
	}
	for _, d := range result.Days {
		if d.Queries != 3 || (d.Detail != nil) != (d.Engine == "d-later") {
			t.Errorf("got %+v", d)
		}
	}
}

func TestUserWhoMayReadOnlyTheHashesGetsThem(t *testing.T) {
	server := valkeytest.Start(t, "user ops on >pw ~engine_stats:* +hmget +scan +@connection")
	write(t, server.Addr, store.DefaultLayout(), seed.Sample(noon, 1))
	result := read(t, newReader(t, "valkey://ops:pw@"+server.Addr), stats.Query{Last: noon})
	if _, detail := stats.Sum(result.Days); len(result.Days) != 6 || detail != nil || len(result.Problems) != 6 {
		t.Errorf("got %+v, want six days without detail and six problems", result)
	}
}

func TestScanFindsStatsAmongManyKeys(t *testing.T) {
	server := valkeytest.Start(t, "enable-debug-command local")
	server.Do("DEBUG", "POPULATE", "50000")
	days := write(t, server.Addr, store.DefaultLayout(), seed.Sample(noon, 9))
	sameDays(t, read(t, newReader(t, server.Addr), stats.Query{Last: noon, Days: 9, HourDays: 9}).Days, days)
}

func TestClusterIsReadWholeOrNotAtAll(t *testing.T) {
	nodes := valkeytest.StartCluster(t)
	days := write(t, nodes[0].Addr, store.DefaultLayout(), seed.Sample(noon, 9))
	q := stats.Query{Last: noon, Days: 9, HourDays: 9}
	for _, node := range nodes {
		node.Do("ACL", "SETUSER", "reader", "on", ">pw", "~engine_stats*", "+scan", "+hmget", "+@connection", "+cluster|shards", "+cluster|slots")
	}
	url := "valkey://reader:pw@" + nodes[0].Addr
	kits := must(valkeyconn.Open(url))
	defer kits.Close()
	readers := map[string]*stats.Reader{
		"own":      newReader(t, url),
		"shared":   newReader(t, "", stats.WithClient(kits.Share())),
		"borrowed": newReader(t, "", stats.WithClient(valkeytest.Client(t, url))),
	}
	for _, r := range readers {
		read(t, r, q)
	}

	// A node joins, and takes the slot of a new engine's day.
	extra := stats.Day{Engine: "zebra", Start: june10, Totals: stats.Totals{Queries: 1}}
	key := store.DefaultLayout().Keys(extra.Engine, june10).Hash
	slot := fmt.Sprint(must(nodes[0].Do("CLUSTER", "KEYSLOT", key).AsInt64()))
	bus := valkeytest.Port(valkeytest.FreeAddr(t))
	joiner := valkeytest.Start(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-node-timeout 2000", "user reader on >pw ~* +@all")
	id := must(joiner.Do("CLUSTER", "MYID").ToString())
	for _, node := range nodes {
		node.Do("CLUSTER", "MEET", "127.0.0.1", valkeytest.Port(joiner.Addr), bus)
		valkeytest.Eventually(t, "the nodes have met", func() bool {
			return node.Says(id, "CLUSTER", "NODES") && joiner.Says("cluster_state:ok", "CLUSTER", "INFO")
		})
	}
	// Ending an import takes the slot and a new epoch at once, so that gossip
	// cannot take the slot back in between.
	joiner.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", must(nodes[0].Do("CLUSTER", "MYID").ToString()))
	joiner.Do("CLUSTER", "SETSLOT", slot, "NODE", id)
	for _, node := range nodes {
		node.Do("CLUSTER", "SETSLOT", slot, "NODE", id)
	}
	joiner.Do("HSET", key, "queries", "1")
	for name, r := range readers {
		t.Run(name+" client learns of the node", func(t *testing.T) {
			inUse := must(r.Client(t.Context()))
			sameDays(t, read(t, r, q).Days, append(days, extra))
			if err := inUse.Do(t.Context(), inUse.B().Ping().Build()).Error(); err != nil {
				t.Errorf("the read broke the client's other users: %v", err)
			}
		})
	}

	nodes[1].Kill()
	for name, r := range readers {
		if result, err := r.Read(t.Context(), q); err == nil {
			t.Errorf("with a node down, the %s client read %d days and no error", name, len(result.Days))
		}
	}
}

func TestReadWorksAgainAfterARestart(t *testing.T) {
	server := valkeytest.Start(t)
	r := newReader(t, server.Addr)
	read(t, r, stats.Query{})
	server.Kill()
	server.Start()
	read(t, r, stats.Query{})
}

func TestBadInputIsRefused(t *testing.T) {
	t.Setenv("VALKEY_URL", "")
	addr := miniredis.RunT(t).Addr()
	for want, opts := range map[string][]stats.Option{
		"VALKEY_URL": nil,
		"scheme":     {stats.WithURL("http://" + addr)},
		"brace":      {stats.WithURL(addr), stats.WithPrefix("{a}")},
		"time zone":  {stats.WithURL(addr), stats.WithLocation(nil)},
		"option":     {nil},
	} {
		if _, err := stats.NewReader(opts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("err = %v, want one about %q", err, want)
		}
	}

	t.Setenv("VALKEY_URL", addr)
	r := must(stats.NewReader())
	defer r.Close()
	for _, days := range []int{-1, stats.MaxDays + 1} {
		if _, err := r.Read(t.Context(), stats.Query{Days: days}); err == nil {
			t.Errorf("read %d days", days)
		}
	}
	if _, err := r.Read(t.Context(), stats.Query{Engines: []string{""}}); err == nil {
		t.Error("read an engine without a name")
	}
	read(t, r, stats.Query{Days: stats.MaxDays})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.Read(ctx, stats.Query{}); !errors.Is(err, context.Canceled) {
		t.Errorf("err = %v, want a cancellation", err)
	}
}

func TestDetailStandsInForALostHash(t *testing.T) {
	server := miniredis.RunT(t)
	days := slices.DeleteFunc(seed.Sample(noon, 2), func(d stats.Day) bool { return d.Detail == nil })
	refusals := stats.Day{Engine: "zebra", Start: june10, Detail: new(stats.Detail)}
	refusals.Detail.Refused[engine.CauseSuspended] = 5
	days = write(t, server.Addr(), store.DefaultLayout(), append(days, refusals))
	q := stats.Query{Last: noon, Days: 2, HourDays: 2}
	for i, d := range days {
		key := store.DefaultLayout().Keys(d.Engine, d.Start).Hash
		if server.Del(key); i == 0 {
			server.HSet(key, "queries", "1") // a writer of release 1 has begun it afresh
		}
		q.Engines = append(q.Engines, d.Engine)
	}
	r := newReader(t, server.Addr())
	sameDays(t, read(t, r, q).Days, days)
	q.Engines = nil
	sameDays(t, read(t, r, q).Days, days)
	if spans := must(r.Engines(t.Context())); len(spans) != 6 {
		t.Errorf("spans = %v, want six", spans)
	}
}
