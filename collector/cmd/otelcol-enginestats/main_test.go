package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/testkit/vectors"
	"github.com/otelsearch/otelsearch/stats"
)

func TestStockExportersGiveTheTrackersHashes(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	c := startCollector(t, d.Addr)
	exponential := sdkmetric.WithView(sdkmetric.NewView(sdkmetric.Instrument{Kind: sdkmetric.InstrumentKindHistogram},
		sdkmetric.Stream{Aggregation: sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}}))
	for name, opts := range map[string][]sdkmetric.Option{
		"HTTP":        {to(overHTTP(t, c.http))},
		"gRPC":        {to(overGRPC(t, c.grpc))},
		"split":       {to(overGRPC(t, c.grpc), sdkmetric.WithMaxExportBatchSize(5))},
		"exponential": {to(overGRPC(t, c.grpc)), exponential},
	} {
		t.Run(name, func(t *testing.T) {
			d := db{d.Server, t, d.client}
			d.Do("FLUSHALL")
			a := startApp(t, opts...)
			want := vectors.Replay(t, a.MeterProvider)
			a.flush()
			must(t, a.Shutdown(t.Context()))
			for name, hash := range want {
				d.wantHash(today(name), hash)
				if got := timedCalls(d, name); got != hash["queries"] {
					t.Errorf("%s has %d latencies, want %d", name, got, hash["queries"])
				}
				if ttl, _ := d.Do("TTL", today(name)).AsInt64(); ttl < 7_775_000 || ttl > 7_776_000 {
					t.Errorf("%s has TTL %d, want 90 days", name, ttl)
				}
			}
		})
	}
}

// readToday returns what the stats reader finds for an engine.
func readToday(d db, name string) stats.Day {
	d.t.Helper()
	reader, err := stats.NewReader(stats.WithClient(d.client), stats.WithLocation(noon))
	must(d.t, err)
	defer reader.Close()
	result, err := reader.Read(d.t.Context(), stats.Query{Engines: []string{name}, HourDays: 1})
	must(d.t, err)
	if len(result.Days) != 1 || result.Days[0].Detail == nil || len(result.Problems) > 0 {
		d.t.Fatalf("read %+v, want one day of %s with its detail", result, name)
	}
	return result.Days[0]
}

// timedCalls returns how many of an engine's calls are in latency buckets.
func timedCalls(d db, name string) (n int64) {
	d.t.Helper()
	for _, bucket := range readToday(d, name).Detail.Latency {
		n += bucket.Calls
	}
	return n
}

func TestWrappedEngineReachesValkeyUnderItsSettings(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	c := startCollector(t, d.Addr, "exporters::enginestats: {prefix: shop, ttl: 1h}")
	a := startApp(t, to(overGRPC(t, c.grpc)))
	brave, err := otelsearch.Wrap("brave", engine.Func(func(context.Context, engine.Query) (engine.Response, error) {
		return engine.Response{Results: []engine.Result{{Score: 1}, {Score: 2}}}, nil
	}), engine.Describe, otelsearch.WithMeterProvider(a.MeterProvider))
	must(t, err)
	_, err = brave.Search(t.Context(), engine.Query{})
	must(t, err)
	a.flush()

	key := strings.Replace(today("brave"), "engine_stats", "shop", 1)
	if hash := d.hash(key); hash["queries"] != 1 || hash["results_returned"] != 2 || hash["total_score"] != 1500 {
		t.Errorf("%s is %v", key, hash)
	}
	if ttl, _ := d.Do("TTL", key).AsInt64(); ttl <= 0 || ttl > 3600 {
		t.Errorf("%s has TTL %d, want an hour", key, ttl)
	}
}

func TestRestartsLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	c := startCollector(t, d.Addr)
	var calls int64
	for range 2 {
		a := startApp(t, to(overHTTP(t, c.http)))
		for range 2 {
			a.search("brave", 3)
			calls += 3
			valkeytest.Eventually(t, "an export succeeds", func() bool { return a.ForceFlush(t.Context()) == nil })
			c.kill() // at once, so whatever was acknowledged must be in Valkey
			d.wantHash(today("brave"), hashOf(calls))
			c.start()
		}
	}
}

func TestNothingIsAcknowledgedWhileValkeyIsAway(t *testing.T) {
	t.Parallel()
	server := valkeytest.New(t)
	valkeytest.Program(t, server.Program)
	c := startCollector(t, "valkey://default:hunter2@"+server.Addr)
	a := startApp(t, to(overHTTP(t, c.http, otlpmetrichttp.WithTimeout(time.Second))))
	a.search("brave", 5)
	if a.ForceFlush(t.Context()) == nil {
		t.Error("an export succeeded without Valkey")
	}
	valkeytest.Eventually(t, "the log names the outage", func() bool { return strings.Contains(c.log(), "connecting to Valkey at "+server.Addr) })
	if strings.Contains(c.log(), "hunter2") {
		t.Error("the log shows the password")
	}

	server.Config = []string{"requirepass hunter2"}
	for calls := int64(7); calls <= 9; calls += 2 { // and again after an empty restart
		server.Start()
		a.search("brave", 2)
		valkeytest.Eventually(t, "an export succeeds", func() bool { return a.ForceFlush(t.Context()) == nil })
		db{server, t, valkeytest.Client(t, "valkey://default:hunter2@"+server.Addr)}.wantHash(today("brave"), hashOf(calls))
		server.Kill()
	}
}

func TestEveryRouteAtOnceCountsOnce(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	first, second := startCollector(t, d.Addr), startCollector(t, d.Addr)
	direct, err := exporter.New(exporter.WithURL(d.Addr), exporter.WithLocation(noon), exporter.WithForward(overGRPC(t, first.grpc)))
	must(t, err)
	readers := []sdkmetric.Reader{exporter.NewReader(direct), sdkmetric.NewPeriodicReader(overHTTP(t, second.http))}
	a := startApp(t, sdkmetric.WithReader(readers[0]), sdkmetric.WithReader(readers[1]))
	for i := range 10 {
		a.search("brave", 3)
		must(t, readers[i%2].(interface{ ForceFlush(context.Context) error }).ForceFlush(t.Context()))
		d.wantHash(today("brave"), hashOf(int64(3*i+3)))
	}
	must(t, a.Shutdown(t.Context()))
	d.wantHash(today("brave"), hashOf(30))
	for _, c := range []*process{first, second} {
		if c.metric("otelcol_receiver_accepted_metric_points", "") == 0 {
			t.Error("a Collector got no points")
		}
	}
}

func TestGatewayThatMergesAndSplitsCountsOnce(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	writer := startCollector(t, d.Addr, "exporters::enginestats::sending_queue::batch: {min_size: 7, max_size: 11, flush_timeout: 10ms}")
	gateway := startCollector(t, d.Addr,
		"processors::batch: {send_batch_size: 13, send_batch_max_size: 13, timeout: 50ms}",
		"exporters::otlp_grpc: {endpoint: '"+writer.grpc+"', tls: {insecure: true}}",
		"exporters::otlp_http: {endpoint: 'http://"+writer.http+"'}",
		"exporters::debug: {}",
		"service::pipelines::metrics: {processors: [memory_limiter, batch], exporters: [otlp_grpc, otlp_http, debug]}")

	want := map[string]map[string]int64{}
	for range 3 {
		a := startApp(t, to(overGRPC(t, gateway.grpc)))
		for name, hash := range vectors.Replay(t, a.MeterProvider) {
			for field := range hash {
				hash[field] += want[name][field]
			}
			want[name] = hash
		}
		a.flush()
		must(t, a.Shutdown(t.Context()))
	}
	valkeytest.Eventually(t, "both copies of every point are through", func() bool {
		return gateway.metric("otelcol_exporter_sent_metric_points", `exporter="otlp_`) ==
			2*gateway.metric("otelcol_receiver_accepted_metric_points", "")
	})
	for name, hash := range want {
		d.wantHash(today(name), hash)
	}
}

func TestMisconfiguredAppsAreReportedAndLeaveNoHalfHash(t *testing.T) {
	t.Parallel()
	d := startDB(t)

	t.Run("delta", func(t *testing.T) {
		const setting = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=cumulative"
		c := startCollector(t, d.Addr)
		a := startApp(t, to(overHTTP(t, c.http, otlpmetrichttp.WithTemporalitySelector(sdkmetric.DeltaTemporalitySelector))))
		a.search("delta", 5)
		if err := a.ForceFlush(t.Context()); err == nil || !strings.Contains(err.Error(), setting) || !strings.Contains(err.Error(), "400 Bad Request") {
			t.Errorf("the app got %v, want a 400 that names %s", err, setting)
		}
		c.wantLog(setting)
		if got, hash := c.refused("delta"), d.hash(today("delta")); got != 16 || len(hash) > 0 {
			t.Errorf("counted %v refused points and stored %v, want 16 and nothing", got, hash)
		}
	})

	t.Run("view", func(t *testing.T) {
		c := startCollector(t, d.Addr)
		a := startApp(t, to(overGRPC(t, c.grpc)), sdkmetric.WithView(sdkmetric.NewView(
			sdkmetric.Instrument{Name: "search.engine.calls"}, sdkmetric.Stream{Aggregation: sdkmetric.AggregationDrop{}})))
		a.search("view", 5)
		a.flush()
		c.wantLog("lacks series of search.engine.calls;")
		if got, hash := c.metric("otelcol_exporter_enginestats_held_writes", ""), d.hash(today("view")); got != 1 || len(hash) > 0 {
			t.Errorf("counted %v held writes and stored %v, want 1 and nothing", got, hash)
		}
	})

	t.Run("cardinality limit", func(t *testing.T) {
		const engines, fit = 300, 285
		c := startCollector(t, d.Addr)
		a := startApp(t, to(overGRPC(t, c.grpc)))
		for i := range engines {
			a.search(fmt.Sprint(i), 2)
		}
		a.flush()
		c.wantLog("WithCardinalityLimit")
		if got := c.refused("overflow"); got == 0 {
			t.Error("counted no overflow point")
		}
		for i := range engines {
			if hash := d.hash(today(fmt.Sprint(i))); i < fit && !maps.Equal(hash, hashOf(2)) || i >= fit && len(hash) > 0 {
				t.Errorf("engine %d has %v", i, hash)
			}
		}
	})
}

func TestOutageHoldsUpNoOtherPipelineOrApp(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	proxy := valkeytest.StartProxy(t, d.Addr)
	proxy.Set(valkeytest.Hang)
	// With these settings, only the exporter's own bound can end a request's wait.
	c := startCollector(t, proxy.Addr, "exporters::enginestats: {timeout: 1h, sending_queue: {num_consumers: 1}}",
		"exporters::debug: {}", "service::pipelines::metrics::exporters: [enginestats, debug]")
	once := otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig{Enabled: false})

	for range 3 {
		job := startApp(t, to(overHTTP(t, c.http, once)))
		job.search("brave", 5)
		if err := job.Shutdown(t.Context()); err == nil || !strings.Contains(err.Error(), "queued") {
			t.Errorf("a job got %v, want to hear that its stats are queued", err)
		}
	}
	unrelated := startApp(t, to(overHTTP(t, c.http, once)))
	counter, err := unrelated.Meter("other").Int64Counter("requests")
	must(t, err)
	counter.Add(t.Context(), 1)
	unrelated.flush()
	if passed := c.metric("otelcol_exporter_sent_metric_points", `exporter="debug"`); passed < 3*16+1 {
		t.Errorf("the other exporter got %v points, want all", passed)
	}

	proxy.Set(valkeytest.Pass)
	valkeytest.Eventually(t, "the ended jobs' calls are written", func() bool { return maps.Equal(d.hash(today("brave")), hashOf(15)) })
}

func TestDeltasCountThroughTheProcessorAndItsRestart(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	c := startCollector(t, d.Addr, "../../delta.yaml")
	a := startApp(t, to(overHTTP(t, c.http, otlpmetrichttp.WithTemporalitySelector(sdkmetric.DeltaTemporalitySelector))))
	var calls int64
	for _, exports := range [][]int{{60, 40}, {40, 0, 300}, {1}} {
		for _, n := range exports {
			a.search("brave", n)
			calls += int64(n)
			a.flush()
			d.wantHash(today("brave"), hashOf(calls))
		}
		c.kill()
		c.start()
	}
	if got := timedCalls(d, "brave"); got != calls {
		t.Errorf("%d calls have a latency, want %d", got, calls)
	}
}

func TestReasonsAndMinutesReachTheReader(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	a := startApp(t, to(overGRPC(t, startCollector(t, d.Addr).grpc)))
	a.search("brave", 5)
	a.flush()
	a.fail("brave", 3)
	a.flush()

	detail, inMinutes := readToday(d, "brave").Detail, int64(0)
	for _, minute := range detail.Minutes {
		inMinutes += minute.ByReason[engine.ReasonNetwork]
	}
	if got := detail.ByReason[engine.ReasonNetwork]; got != 3 || inMinutes != 3 {
		t.Errorf("the day has %d network failures and its minutes %d, want 3", got, inMinutes)
	}
}

func TestEveryOptionalCounterIsExactOnEveryRoute(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	first, second, deltas := startCollector(t, d.Addr), startCollector(t, d.Addr), startCollector(t, d.Addr, "../../delta.yaml")
	apps := map[string]app{
		"split":  startApp(t, to(overGRPC(t, first.grpc), sdkmetric.WithMaxExportBatchSize(7))),
		"deltas": startApp(t, to(overHTTP(t, deltas.http, otlpmetrichttp.WithTemporalitySelector(sdkmetric.DeltaTemporalitySelector)))),
		"three":  startApp(t, to(overGRPC(t, first.grpc)), directly(t, d), to(overHTTP(t, second.http))),
	}
	for round := range int64(4) {
		for name, a := range apps {
			a.search(name, 2)
			if round > 0 { // the optional series appear later
				vectors.CountOptional(t, a.MeterProvider, name)
			}
			valkeytest.Eventually(t, "an export succeeds", func() bool { return a.ForceFlush(t.Context()) == nil })
			vectors.WantOptional(t, d.row(name, time.Now()), round)
			d.wantHash(today(name), hashOf(2*round+2))
		}
		if round == 1 {
			first.kill()
			first.start()
		}
	}
	deltas.wantUntroubled()
}

func TestChargedCallsGiveTheirCreditsToTheReader(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	a := startApp(t, to(overGRPC(t, startCollector(t, d.Addr).grpc)))
	brave, err := otelsearch.Wrap("brave", engine.Func(func(context.Context, int64) (int, error) { return 1, nil }),
		func(_ int64, n int) engine.Outcome { return engine.Outcome{Results: n} }, otelsearch.WithMeterProvider(a.MeterProvider),
		otelsearch.WithCharge(func(_ context.Context, credits int64) engine.Charge { return engine.Charge{Credits: credits} }))
	must(t, err)
	for _, credits := range []int64{1, 2, 1_000_000_000} {
		_, err = brave.Search(t.Context(), credits)
		must(t, err)
		a.flush()
	}
	if got := readToday(d, "brave").Detail.Credits; got != 1_000_000_003 {
		t.Errorf("the day has %d credits", got)
	}
}

var outage = flag.Duration("outage", 0, "how long Valkey stays away from the Collector with a persistent queue")

func TestPersistentQueueKeepsAcknowledgedCallsThroughAKill(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	proxy := valkeytest.StartProxy(t, d.Addr)
	proxy.Set(valkeytest.Hang)
	c := newCollector(t, proxy.Addr, "../../persistent.yaml")
	c.env = append(c.env, "QUEUE_DIR="+filepath.Join(t.TempDir(), "queue"))
	for range 2 {
		c.start()
		for range 15 { // more jobs than the queue has consumers
			job := startApp(t, to(overGRPC(t, c.grpc)))
			job.search("brave", 10)
			must(t, job.Shutdown(t.Context()))
		}
		c.kill()
	}
	c.start()
	time.Sleep(*outage)
	proxy.Set(valkeytest.Pass)
	valkeytest.Eventually(t, "the ended jobs' calls are written", func() bool { return maps.Equal(d.hash(today("brave")), hashOf(300)) })
}

func TestBoundsForMillisecondsGiveNoPercentile(t *testing.T) {
	t.Parallel()
	d := startDB(t)
	c := startCollector(t, d.Addr)
	a := startApp(t, to(overGRPC(t, c.grpc)), sdkmetric.WithView(sdkmetric.NewView(sdkmetric.Instrument{Name: "search.engine.duration"},
		sdkmetric.Stream{Aggregation: sdkmetric.DefaultAggregationSelector(sdkmetric.InstrumentKindHistogram)})))
	a.search("brave", 5)
	a.flush()
	d.wantHash(today("brave"), hashOf(5))
	c.wantLog("meant for milliseconds")
	if got := timedCalls(d, "brave"); got != 0 {
		t.Errorf("%d calls have a latency, want none", got)
	}
}

func TestBadConfigIsRefusedWithoutShowingThePassword(t *testing.T) {
	t.Parallel()
	out, err := newCollector(t, "valkey://user:hunter2@127.0.0.1:port").command().CombinedOutput()
	if err == nil || !strings.Contains(string(out), "invalid Valkey URL") || strings.Contains(string(out), "hunter2") {
		t.Errorf("got %v and %s", err, out)
	}
}
