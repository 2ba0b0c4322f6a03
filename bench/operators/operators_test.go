// Package operators measures enginestats, watch and the dashboard on a real Valkey. For
// the timings it holds 90 days of stats among a million unrelated keys.
package operators

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/dashboard"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/seed"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

func BenchmarkEngines200(b *testing.B)  { benchmark(b, 200, 90) }
func BenchmarkEngines2000(b *testing.B) { benchmark(b, 2000, 90) }

// BenchmarkEngines10000 stores fewer days, and still needs about 8 GB of memory.
func BenchmarkEngines10000(b *testing.B) { benchmark(b, 10_000, quality.HistoryDays) }

var peer = flag.String("peer", "", "also time the check of this enginestats `program`, such as an earlier release")

func benchmark(b *testing.B, engines, days int) {
	program := filepath.Join(b.TempDir(), "enginestats")
	build := exec.Command("go", "build", "-C", "../..", "-o", program, "./cmd/enginestats")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	server := valkeytest.Start(b, "enable-debug-command local")
	server.Do("DEBUG", "POPULATE", "1000000", "session")
	names := fill(b, server.Addr, engines, days)

	// Any reader has to find the engines. This is the server's own tool doing only that.
	b.Run("valkey-cli --scan", func(b *testing.B) {
		timeCommand(b, valkeytest.Program(b, "valkey-cli"), "-p", valkeytest.Port(server.Addr),
			"--scan", "--pattern", "engine_stats:*", "--count", "10000")
	})
	for _, args := range []string{
		"show", "show --days 90", "show --days 90 --format json", "show --days 90 --format csv",
		"show --days 90 --engine web-0", "check", "weights",
	} {
		b.Run(args, func(b *testing.B) {
			timeCommand(b, program, append(strings.Fields(args), "--valkey", server.Addr)...)
		})
	}
	if *peer != "" {
		b.Run("peer check", func(b *testing.B) { timeCommand(b, *peer, "check", "--valkey", server.Addr) })
	}

	reader, err := stats.NewReader(stats.WithURL(server.Addr))
	if err != nil {
		b.Fatal(err)
	}
	defer reader.Close()
	b.Run("watch refresh", func(b *testing.B) { timeRefresh(b, reader, server.Addr, names) })
	b.Run("overview first visit", func(b *testing.B) {
		for b.Loop() {
			get(b, dashboard.New(reader), "/")
		}
	})
	board := dashboard.New(reader)
	for _, page := range []struct {
		name string
		http.Handler
		url string
	}{
		{"overview", board, "/"},
		{"7 days", board, "/?engine=web-0"},
		{"90 days", board, "/?engine=web-0&days=90"},
		{"metrics", board.MetricsHandler(), "/"},
	} {
		b.Run(page.name+" cached", func(b *testing.B) {
			get(b, page, page.url)
			for b.Loop() {
				get(b, page, page.url)
			}
		})
	}
}

// fill stores copies of the sample's engines that have detail and hours on all
// n days, and returns their names. Half of them are degraded.
func fill(b *testing.B, addr string, engines, n int) (names []string) {
	var sample []stats.Day
	for _, day := range seed.Sample(time.Now().UTC(), n) {
		if day.Engine != "legacy" && day.Engine != "videos" {
			sample = append(sample, day)
		}
	}
	client := valkeytest.Client(b, addr)
	for i := range engines / 4 {
		var days []stats.Day
		for _, day := range sample {
			day.Engine = fmt.Sprint(day.Engine, "-", i)
			days, names = append(days, day), append(names, day.Engine)
		}
		names = slices.Compact(names)
		if err := seed.Write(b.Context(), client, store.DefaultLayout(), days); err != nil {
			b.Fatal(err)
		}
	}
	return names
}

// timeRefresh times a Watcher's read and assessment after every engine has had a
// new call, which an exporter has stored.
func timeRefresh(b *testing.B, reader *stats.Reader, addr string, names []string) {
	e, err := exporter.New(exporter.WithURL(addr))
	if err != nil {
		b.Fatal(err)
	}
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(e, exporter.WithInterval(time.Hour))))
	defer provider.Shutdown(b.Context()) //nolint:errcheck // all was flushed

	const interval = 5 * time.Second // the default
	w := watch.New(reader, watch.OnDemand(), watch.WithInterval(interval))
	defer w.Close()
	refresh := func() (queries int64, rest time.Duration) {
		began := time.Now()
		s, err := w.Wait(b.Context())
		if err != nil || s.Err != nil || len(s.Reports) != len(names) {
			b.Fatalf("%v in %+v", err, s)
		}
		for _, day := range s.Days {
			queries += day.Queries
		}
		return queries, max(interval, 2*time.Since(began))
	}
	queries, rest := refresh()
	for b.Loop() {
		b.StopTimer()
		due := time.Now().Add(rest)
		for _, name := range names {
			r, err := otelsearch.NewRecorder(name, otelsearch.WithMeterProvider(provider))
			if err != nil {
				b.Fatal(err)
			}
			r.Record(b.Context(), engine.Outcome{Results: 10, AvgScore: 1}, 50*time.Millisecond)
		}
		if err := provider.ForceFlush(b.Context()); err != nil {
			b.Fatal(err)
		}
		time.Sleep(time.Until(due))
		want := queries + int64(len(names))
		b.StartTimer()
		if queries, rest = refresh(); queries != want {
			b.Fatalf("the watcher has %d queries, want %d", queries, want)
		}
	}
}

// timeCommand times the whole process, from its start to its last output.
func timeCommand(b *testing.B, program string, args ...string) {
	for b.Loop() {
		cmd := exec.Command(program, args...)
		cmd.Stdout = io.Discard
		want := 0
		if args[0] == "check" {
			want = 1
		}
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != want {
			b.Fatalf("%v: %v", args, err)
		}
	}
}

func get(b *testing.B, h http.Handler, url string) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, url, nil))
	if w.Code != http.StatusOK {
		b.Fatalf("GET %s: %d %s", url, w.Code, w.Body)
	}
}
