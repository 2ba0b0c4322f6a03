package exporter_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
	"github.com/otelsearch/otelsearch/internal/testkit/vectors"
)

func TestHashesMatchThePythonTracker(t *testing.T) {
	valkeytest.Both(t, func(t *testing.T, addr string) {
		a, db := startApp(t, addr), openDB(t, addr)
		want := vectors.Replay(t, a)
		a.flush()
		a.flush()
		for name, hash := range want {
			keys := today(name)
			db.wantHash(keys.Hash, hash)
			if ttl, _ := db.do("TTL", keys.Hash).AsInt64(); ttl > 7_776_000 || ttl < 7_776_000-600 {
				t.Errorf("%s has TTL %d", keys.Hash, ttl)
			}
		}
		if keys, _ := db.do("KEYS", "engine_stats:*").AsStrSlice(); len(keys) != len(want) {
			t.Errorf("engine_stats:* matches %q", keys)
		}
	})
}

func TestDetailHoldsWhatSixFieldsCannot(t *testing.T) {
	valkeytest.Both(t, func(t *testing.T, addr string) {
		a, db := startApp(t, addr), openDB(t, addr)
		r, _ := otelsearch.NewRecorder("a: b*", otelsearch.WithMeterProvider(a.MeterProvider))
		r.Record(t.Context(), engine.Outcome{Results: 2, AvgScore: -1.5, Partial: true, OffTopic: true}, 1500*time.Microsecond)
		r.Record(t.Context(), engine.Outcome{}, time.Millisecond)
		r.Record(t.Context(), engine.Outcome{Status: engine.StatusShed}, time.Minute)
		a.flush()

		keys := today("a: b*")
		day := db.row(keys.Detail, store.DayField)
		const counts = "0:2 6:1 7:2 8:1 9:1 10:1 11:60002500 12:60002 14:1500"
		if got, want := schema.Pack(day[:]), counts+" 35:1 36:1 199:1"; got != want {
			t.Errorf("day is %q, want %q", got, want)
		}
		hour := db.row(keys.Detail, store.HourField(int(time.Since(layout.Day(time.Now())).Hours())))
		if got := schema.Pack(hour[:]); got != counts {
			t.Errorf("hour is %q, want %q", got, counts)
		}
		db.wantHash(keys.Hash, map[string]int64{
			"queries": 3, "results_returned": 2, "errors": 0, "rate_limited": 0, "total_latency_ms": 60002, "total_score": -1500,
		})
	})
}

func TestLargeTotalsStayExact(t *testing.T) {
	valkeytest.Both(t, func(t *testing.T, addr string) {
		a, db := startApp(t, addr), openDB(t, addr)
		r, _ := otelsearch.NewRecorder("big", otelsearch.WithMeterProvider(a.MeterProvider))
		for _, score := range []float64{4e12, 0.001, 4e12, 0.002} {
			r.Record(t.Context(), engine.Outcome{AvgScore: score}, 0)
			a.flush()
		}
		if got := db.hash(today("big").Hash)["total_score"]; got != 8e15+3 {
			t.Errorf("total_score is %d", got)
		}
	})
}

func TestPrefixTTLAndClientOptions(t *testing.T) {
	mini := miniredis.RunT(t)
	db := openDB(t, mini.Addr())
	a := startApp(t, "", exporter.WithClient(db.Client), exporter.WithPrefix("shop:"), exporter.WithTTL(time.Hour))
	a.search("e", 2)
	if err := a.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	key := "shop:e:" + time.Now().In(noon).Format(time.DateOnly)
	db.wantHash(key, hashOf(2)) // the client is still open
	if ttl := mini.TTL(key); ttl != time.Hour {
		t.Errorf("TTL is %v", ttl)
	}
}

func TestURLComesFromTheEnvironment(t *testing.T) {
	mini := miniredis.RunT(t)
	t.Setenv("VALKEY_URL", "redis://"+mini.Addr())
	e, err := exporter.New(exporter.WithLocation(noon))
	if err != nil {
		t.Fatal(err)
	}
	a := &app{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(e))), t: t}
	a.search("e", 1)
	if err := a.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	openDB(t, mini.Addr()).wantCalls(today("e"), 1)
	if err := e.Export(t.Context(), &metricdata.ResourceMetrics{}); !errors.Is(err, sdkmetric.ErrExporterShutdown) {
		t.Errorf("Export after Shutdown: %v", err)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, opt := range map[string]exporter.Option{
		"URL":       exporter.WithURL("valkey://u:hunter2#x@host"),
		"prefix":    exporter.WithPrefix("a}b"),
		"TTL":       exporter.WithTTL(90),
		"time zone": exporter.WithLocation(nil),
		"logger":    exporter.WithLogger(nil),
		"option":    nil,
	} {
		if _, err := exporter.New(opt); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("bad %s: got %v", want, err)
		}
	}
}

func TestBadReaderOptionsPanicWithTheCause(t *testing.T) {
	e, _ := exporter.New(exporter.WithURL(""), exporter.WithLogger(slog.New(slog.DiscardHandler)))
	for want, build := range map[string]func(){
		"exporter is nil": func() { exporter.NewReader(nil) },
		"option is nil":   func() { exporter.NewReader(e, nil) },
		"producer is nil": func() { exporter.NewReader(e, exporter.WithProducer(nil)) },
		"not positive":    func() { exporter.NewReader(e, exporter.WithInterval(0)) },
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if p := recover(); !strings.Contains(fmt.Sprint(p), want) {
					t.Errorf("panic: %v", p)
				}
			}()
			build()
		})
	}
}

func TestOptionalCountersReachDayHourAndMinute(t *testing.T) {
	for _, stock := range []bool{false, true} {
		onBoth(t, func(t *testing.T, b *bubbled) {
			time.Sleep(4*time.Hour + 90*time.Second)
			a := appConfig{stock: stock, options: []exporter.Option{exporter.WithClient(b.Client), exporter.WithLocation(time.UTC)}}.start(t, "")
			keys := store.DefaultLayout().Keys("e", time.Now())
			for range 2 {
				vectors.CountOptional(t, a.MeterProvider, "e")
				a.flush()
			}
			b.wantHash(keys.Hash, hashOf(0))
			day := b.row(keys.Detail, store.DayField)
			vectors.WantOptional(t, day, 2)
			if b.row(keys.Detail, store.HourField(4)) != day || b.minute(keys, 241) != day {
				t.Errorf("stock=%v: %v and %v", stock, b.do("HGETALL", keys.Detail), b.do("HGETALL", keys.Minutes))
			}
		})
	}
}

func TestEveryOptionalCounterIsExactThroughFaults(t *testing.T) {
	for name, c := range map[string]appConfig{
		"our reader":           {},
		"stock reader":         {stock: true},
		"stock, all as deltas": {stock: true, options: []exporter.Option{exporter.WithForward(&sink{temporality: sdkmetric.DeltaTemporalitySelector})}},
	} {
		t.Run(name, func(t *testing.T) {
			server, keys := valkeytest.Start(t), today("e")
			proxy, db := valkeytest.StartProxy(t, server.Addr), openDB(t, server.Addr)
			a := c.start(t, proxy.Addr)
			a.search("e", 1)
			a.flush() // so that the optional series appear later
			for i, fault := range []func(){
				func() {},
				func() { proxy.Set(valkeytest.DropReply) },
				func() { proxy.Set(valkeytest.Delay) },
				func() { proxy.HangUpWith("-ERR idle timeout\r\n") },
				func() { db.do("DEL", keys.Ledger) },
				func() { db.do("DEL", keys.Detail) },
				func() { server.Do("FLUSHALL") },
			} {
				vectors.CountOptional(t, a.MeterProvider, "e")
				fault()
				a.flushEventually()
				proxy.DeliverLate()
				vectors.WantOptional(t, db.row(keys.Detail, store.DayField), int64(i+1))
				db.wantCalls(keys, 1)
			}
		})
	}
}

func TestWithoutValkeyItSaysSoOnce(t *testing.T) {
	a := startApp(t, "")
	a.search("e", 1)
	a.flush()
	a.flush()
	if a.log.Count("\n") != 1 || a.log.Count("VALKEY_URL") != 1 {
		t.Errorf("log: %s", a.log)
	}
}

func TestEveryEngineIsCountedPastTheSDKLimit(t *testing.T) {
	server := valkeytest.Start(t)
	a, db := startApp(t, server.Addr), openDB(t, server.Addr)
	for i := range 2500 {
		a.search(fmt.Sprint("e", i), 1+i%3)
	}
	a.flush()
	for i := range 2500 {
		db.wantHash(today(fmt.Sprint("e", i)).Hash, hashOf(int64(1+i%3)))
	}
}

func TestStockReaderOverflowIsReportedNotMiscounted(t *testing.T) {
	server, reports := valkeytest.Start(t), handled()
	a, db := appConfig{stock: true}.start(t, server.Addr), openDB(t, server.Addr)
	for range 3 {
		for i := range 2500 {
			a.search(fmt.Sprint("e", i), 1)
		}
		if err := a.ForceFlush(t.Context()); err == nil || !strings.Contains(err.Error(), "cardinality limit") {
			t.Fatalf("flush: %v", err)
		}
	}
	keys, _ := db.do("KEYS", "engine_stats:*").AsStrSlice()
	if len(keys) != 1999/int(schema.NumStatuses) || reports.Count("cardinality limit") != 1 {
		t.Errorf("%d hashes; reported: %s", len(keys), reports)
	}
	for _, key := range keys {
		db.wantHash(key, hashOf(3))
	}
}

func TestHarmfulViewStopsAStockReaderLoudlyAndOursNotAtAll(t *testing.T) {
	drop := sdkmetric.Stream{Aggregation: sdkmetric.AggregationDrop{}}
	strip := func(key attribute.Key) sdkmetric.Stream {
		return sdkmetric.Stream{AttributeFilter: attribute.NewDenyKeysFilter(key)}
	}
	for name, c := range map[string]struct {
		match  sdkmetric.Instrument
		stream sdkmetric.Stream
		want   string
	}{
		"rename":        {sdkmetric.Instrument{Name: "search.engine.results"}, sdkmetric.Stream{Name: "hits"}, "search.engine.results"},
		"drop":          {sdkmetric.Instrument{Name: "search.engine.score"}, drop, "search.engine.score"},
		"drop counters": {sdkmetric.Instrument{Kind: sdkmetric.InstrumentKindObservableCounter}, drop, "search.engine.calls"},
		"strip status":  {sdkmetric.Instrument{Name: "search.engine.calls"}, strip(schema.StatusKey), "search.engine.calls"},
		"strip engine":  {sdkmetric.Instrument{Name: "*"}, strip(schema.EngineKey), "search.engine."},
	} {
		for _, stock := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " stock=", stock), func(t *testing.T) {
				mini, reports := miniredis.RunT(t), handled()
				view := sdkmetric.WithView(sdkmetric.NewView(c.match, c.stream))
				a := appConfig{stock: stock, provider: []sdkmetric.Option{view}}.start(t, mini.Addr())
				a.search("e", 1)
				if !stock {
					a.flush()
					openDB(t, mini.Addr()).wantCalls(today("e"), 1)
					return
				}
				for range 3 {
					if err := a.ForceFlush(t.Context()); err == nil || !strings.Contains(err.Error(), c.want) {
						t.Errorf("flush: %v", err)
					}
				}
				if len(mini.Keys()) > 0 || reports.Count("a view") != 1 {
					t.Errorf("keys %q; reported: %s", mini.Keys(), reports)
				}
			})
		}
	}
}

func TestViewThatKeepsOnlyTheHistogramIsReported(t *testing.T) {
	view := func(i sdkmetric.Instrument) (sdkmetric.Stream, bool) {
		return sdkmetric.Stream{Aggregation: sdkmetric.AggregationDrop{}}, i.Name != schema.Duration
	}
	a := appConfig{stock: true, provider: []sdkmetric.Option{sdkmetric.WithView(view)}}.start(t, miniredis.RunT(t).Addr())
	a.search("e", 1)
	_ = a.ForceFlush(t.Context())
	if err := a.ForceFlush(t.Context()); err == nil || !strings.Contains(err.Error(), "search.engine.calls") {
		t.Errorf("flush: %v", err)
	}
}

func TestCallsThatNeverReachTheExporterAreReported(t *testing.T) {
	dropAll := sdkmetric.NewView(sdkmetric.Instrument{Name: "*"}, sdkmetric.Stream{Aggregation: sdkmetric.AggregationDrop{}})
	for _, forgotProvider := range []bool{true, false} {
		reports := handled()
		a := appConfig{provider: []sdkmetric.Option{sdkmetric.WithView(dropAll)}}.start(t, miniredis.RunT(t).Addr())
		provider := a.MeterProvider
		if forgotProvider {
			a, provider = startApp(t, miniredis.RunT(t).Addr()), sdkmetric.NewMeterProvider()
		}
		r, _ := otelsearch.NewRecorder("e", otelsearch.WithMeterProvider(provider))
		for range 3 {
			r.Record(t.Context(), engine.Outcome{}, 0)
			a.flush()
		}
		if reports.Count("none reaches this exporter") != 1 {
			t.Errorf("reported: %s", reports)
		}
	}
}

func TestProvidersThatAreReadOrSwitchedOffAreNotStray(t *testing.T) {
	runtime.GC() // forgets the providers of earlier tests
	reports, addr := handled(), miniredis.RunT(t).Addr()
	idle := startApp(t, addr)
	for _, provider := range []metric.MeterProvider{
		noop.NewMeterProvider(), sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())), startApp(t, addr).MeterProvider,
	} {
		r, _ := otelsearch.NewRecorder("e", otelsearch.WithMeterProvider(provider))
		r.Record(t.Context(), engine.Outcome{}, 0)
		idle.flush()
		runtime.KeepAlive(provider)
	}
	if reports.String() != "" {
		t.Errorf("reported: %s", reports)
	}
}

// A provider that wraps another, as one that adds attributes does, has totals of its own.
func TestShortJobWritesEverySourceOfItsProvider(t *testing.T) {
	startBubbled(t, func(t *testing.T, b *bubbled) {
		a, l := b.app(t, time.UTC, time.Hour, exporter.WithForward(&sink{}))
		a.search("first", 1)
		_, _ = a.Meter("other").Int64ObservableGauge("slow", metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error {
			time.Sleep(time.Millisecond)
			return nil
		}))
		r, _ := otelsearch.NewRecorder("second", otelsearch.WithMeterProvider(versioned{a.MeterProvider}))
		r.Record(t.Context(), engine.Outcome{Results: 3, AvgScore: 0.5}, 7*time.Millisecond)
		if err := a.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		b.wantCalls(l.Keys("first", time.Now()), 1)
		b.wantCalls(l.Keys("second", time.Now()), 1)
	})
}

type versioned struct{ metric.MeterProvider }

func (p versioned) Meter(name string, opts ...metric.MeterOption) metric.Meter {
	return p.MeterProvider.Meter(name, append(opts, metric.WithInstrumentationVersion("2"))...)
}

func TestEngineBornDuringACollectionIsNoFault(t *testing.T) {
	t.Setenv("OTEL_METRIC_EXPORT_MAX_BATCH_SIZE", "1")
	addr := miniredis.RunT(t).Addr()
	a := appConfig{stock: true}.start(t, addr)
	a.search("old", 1)
	late, _ := a.Meter("other").Int64ObservableGauge("runs.after.ours")
	_, _ = a.Meter("other").RegisterCallback(func(context.Context, metric.Observer) error {
		a.search("new", 1)
		return nil
	}, late)
	a.flush()
	a.flush()
	openDB(t, addr).wantCalls(today("new"), 1)
}

func TestViewOfTheHistogramLeavesTheHashWhole(t *testing.T) {
	for name, c := range map[string]struct {
		aggregation sdkmetric.Aggregation
		in5to10ms   int64
	}{
		"dropped":     {sdkmetric.AggregationDrop{}, 0},
		"own bounds":  {sdkmetric.AggregationExplicitBucketHistogram{Boundaries: []float64{0.006, 0.008}}, 4},
		"too coarse":  {sdkmetric.AggregationExplicitBucketHistogram{Boundaries: []float64{0, 5, 10, 25}}, 0},
		"exponential": {sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			addr := miniredis.RunT(t).Addr()
			view := sdkmetric.NewView(sdkmetric.Instrument{Name: schema.Duration}, sdkmetric.Stream{Aggregation: c.aggregation})
			a, db := appConfig{stock: true, provider: []sdkmetric.Option{sdkmetric.WithView(view)}}.start(t, addr), openDB(t, addr)
			a.search("e", 4)
			a.flush()
			db.wantCalls(today("e"), 4)
			var want schema.Buckets
			want[6] = c.in5to10ms
			if day := db.row(today("e").Detail, store.DayField); schema.Buckets(day[schema.FirstBucket(engine.StatusOK):]) != want {
				t.Errorf("the day is %s", schema.Pack(day[:]))
			}
		})
	}
}

func TestFailingCallbackOfAnotherLibraryLosesNothing(t *testing.T) {
	server, reports, next := valkeytest.Start(t), handled(), &sink{}
	a := startApp(t, server.Addr, exporter.WithForward(next))
	_, _ = a.Meter("other").Int64ObservableGauge("broken",
		metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error { return errors.New("always fails") }))
	for range 3 {
		a.search("e", 2)
		a.flush()
	}
	openDB(t, server.Addr).wantCalls(today("e"), 6)
	if calls := total(next.last(), "search.engine.calls"); calls != 6 || reports.Count("always fails") != 1 {
		t.Errorf("forwarded %d calls; reported: %s", calls, reports)
	}
}

func TestSplitCollectionsCountOnce(t *testing.T) {
	t.Setenv("OTEL_METRIC_EXPORT_MAX_BATCH_SIZE", "4")
	for _, stock := range []bool{false, true} {
		server := valkeytest.Start(t)
		a, db := appConfig{stock: stock, interval: 5 * time.Millisecond}.start(t, server.Addr), openDB(t, server.Addr)
		for range 20 {
			a.search("a", 2)
			a.search("b", 3)
			a.flush()
		}
		db.wantCalls(today("a"), 40)
		db.wantCalls(today("b"), 60)
	}
}

func TestDeltaReaderSharesTheProvider(t *testing.T) {
	server := valkeytest.Start(t)
	delta := sdkmetric.NewManualReader(sdkmetric.WithTemporalitySelector(sdkmetric.DeltaTemporalitySelector))
	a := appConfig{provider: []sdkmetric.Option{sdkmetric.WithReader(delta)}}.start(t, server.Addr)
	var seen int64
	for range 5 {
		a.search("e", 3)
		seen += total(collect(t, delta), "search.engine.calls")
		a.flush()
	}
	openDB(t, server.Addr).wantCalls(today("e"), 15)
	if seen != 15 {
		t.Errorf("the delta reader saw %d calls", seen)
	}
}

func TestShutdownRacingExportsCountsOnceAndLeavesNoGoroutine(t *testing.T) {
	server := valkeytest.Start(t)
	running := goleak.IgnoreCurrent()
	const rounds, callers, calls = 20, 4, 200
	for i := range rounds {
		a := appConfig{stock: i%2 == 1, interval: time.Millisecond, options: []exporter.Option{exporter.WithForward(&sink{})}}.start(t, server.Addr)
		var searches, flushes sync.WaitGroup
		for range callers {
			searches.Go(func() { a.search("e", calls) })
			flushes.Go(func() { _ = a.ForceFlush(t.Context()) })
		}
		searches.Wait()
		if err := a.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		flushes.Wait()
	}
	goleak.VerifyNone(t, running)
	openDB(t, server.Addr).wantCalls(today("e"), rounds*callers*calls)
}

func TestShutdownWithAnEndedContextStillWrites(t *testing.T) {
	server, next := valkeytest.Start(t), &sink{}
	a := startApp(t, server.Addr, exporter.WithForward(next))
	a.search("e", 5)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := a.Shutdown(ctx); err != nil {
		t.Fatal(err)
	}
	openDB(t, server.Addr).wantCalls(today("e"), 5)
	if got := total(next.last(), "search.engine.calls"); got != 5 {
		t.Errorf("forwarded %d calls", got)
	}
}

func TestShutdownGivesUpOnAHungValkey(t *testing.T) {
	for _, connected := range []bool{false, true} {
		proxy := valkeytest.StartProxy(t, valkeytest.Start(t).Addr)
		if !connected {
			proxy.Set(valkeytest.Hang)
		}
		running := goleak.IgnoreCurrent()
		a := startApp(t, proxy.Addr)
		if connected {
			a.search("e", 1)
			a.flush()
			proxy.Set(valkeytest.Hang)
		}
		a.search("e", 5)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		wantUnwritten(t, a.Shutdown(ctx), 5)
		goleak.VerifyNone(t, running)
	}
}

func TestShutdownUsesItsDeadlineToOutlastAnOutage(t *testing.T) {
	for name, c := range map[string]struct {
		deadline, outage, atLeast, atMost time.Duration
		written                           bool
	}{
		"short outage": {30 * time.Second, 4 * time.Second, 4 * time.Second, 5 * time.Second, true},
		"long outage":  {30 * time.Second, time.Minute, 20 * time.Second, 25 * time.Second, false},
		"no deadline":  {0, time.Minute, time.Second, 3 * time.Second, false},
	} {
		t.Run(name, func(t *testing.T) {
			startBubbled(t, func(t *testing.T, b *bubbled) {
				a, l := b.app(t, time.UTC, time.Hour)
				a.search("e", 5)
				b.down.Store(true)
				defer time.AfterFunc(c.outage, func() { b.down.Store(false) }).Stop()
				ctx, start := t.Context(), time.Now()
				if c.deadline > 0 {
					ctx = within(t, c.deadline)
				}
				err := a.Shutdown(ctx)
				if took := time.Since(start); took < c.atLeast || took > c.atMost {
					t.Errorf("Shutdown took %v", took)
				}
				if !c.written {
					wantUnwritten(t, err, 5)
				} else if b.wantCalls(l.Keys("e", start), 5); err != nil {
					t.Error(err)
				}
			})
		})
	}
}

func TestShutdownWithoutADeadlineGivesUpOnAHungValkey(t *testing.T) {
	t.Parallel()
	proxy := valkeytest.StartProxy(t, valkeytest.Start(t).Addr)
	a := startApp(t, proxy.Addr)
	a.search("e", 1)
	a.flush()
	proxy.Set(valkeytest.Hang)
	a.search("e", 5)
	wantUnwritten(t, a.Shutdown(t.Context()), 5)
}

func TestHealthIsPublished(t *testing.T) {
	server, other := valkeytest.New(t), sdkmetric.NewManualReader()
	a := appConfig{provider: []sdkmetric.Option{sdkmetric.WithReader(other)}}.start(t, server.Addr)
	a.search("e", 7)
	wantUnwritten(t, a.ForceFlush(t.Context()), 7)
	rm := collect(t, other)
	if total(rm, "search.stats.backlog") != 7 || total(rm, "search.stats.failures") == 0 || total(rm, "search.stats.last_success") != 0 {
		t.Errorf("while down: %+v", rm)
	}
	server.Start()
	before := time.Now().Unix()
	a.flush()
	if rm = collect(t, other); total(rm, "search.stats.backlog") != 0 || total(rm, "search.stats.last_success") < before {
		t.Errorf("once up: %+v", rm)
	}
}

func collect(t *testing.T, r sdkmetric.Reader) (rm metricdata.ResourceMetrics) {
	t.Helper()
	if err := r.Collect(t.Context(), &rm); err != nil {
		t.Fatal(err)
	}
	return rm
}

func find(rm metricdata.ResourceMetrics, name string) metricdata.Aggregation {
	for _, sm := range rm.ScopeMetrics {
		for _, m := range sm.Metrics {
			if m.Name == name {
				return m.Data
			}
		}
	}
	return nil
}

// total adds up the points of an integer sum or gauge.
func total(rm metricdata.ResourceMetrics, name string) (n int64) {
	sum, _ := find(rm, name).(metricdata.Sum[int64])
	gauge, _ := find(rm, name).(metricdata.Gauge[int64])
	for _, p := range append(sum.DataPoints, gauge.DataPoints...) {
		n += p.Value
	}
	return n
}
