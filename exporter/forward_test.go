package exporter_test

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/metric/metricdata/metricdatatest"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

// A sink is a next exporter that keeps what it gets.
type sink struct {
	temporality sdkmetric.TemporalitySelector
	exponential bool
	gate        chan struct{} // if set, Export waits until it is closed

	mu      sync.Mutex
	exports []metricdata.ResourceMetrics
	times   []time.Time
	closed  bool
}

func (s *sink) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	if s.temporality == nil {
		return metricdata.CumulativeTemporality
	}
	return s.temporality(kind)
}

func (s *sink) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	if s.exponential && kind == sdkmetric.InstrumentKindHistogram {
		return sdkmetric.AggregationBase2ExponentialHistogram{MaxSize: 160, MaxScale: 20}
	}
	return sdkmetric.DefaultAggregationSelector(kind)
}

func (s *sink) Export(_ context.Context, rm *metricdata.ResourceMetrics) error {
	if s.gate != nil {
		<-s.gate
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exports = append(s.exports, metricdata.ResourceMetrics{Resource: rm.Resource, ScopeMetrics: slices.Clone(rm.ScopeMetrics)})
	s.times = append(s.times, time.Now())
	return nil
}

func (s *sink) ForceFlush(context.Context) error { return nil }

func (s *sink) Shutdown(context.Context) error {
	s.closed = true
	return nil
}

func (s *sink) last() metricdata.ResourceMetrics {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.exports[len(s.exports)-1]
}

// However often we collect in between, next must get what a reader of its own would have.
func TestForwardedDataEqualsADirectReaders(t *testing.T) {
	for name, next := range map[string]*sink{
		"cumulative":        {},
		"delta":             {temporality: sdkmetric.DeltaTemporalitySelector},
		"low memory":        {temporality: sdkmetric.LowMemoryTemporalitySelector},
		"delta exponential": {temporality: sdkmetric.DeltaTemporalitySelector, exponential: true},
		"all delta":         {temporality: func(sdkmetric.InstrumentKind) metricdata.Temporality { return metricdata.DeltaTemporality }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				direct := sdkmetric.NewManualReader(sdkmetric.WithTemporalitySelector(next.Temporality), sdkmetric.WithAggregationSelector(next.Aggregation))
				a := appConfig{
					interval: 7 * time.Second, options: []exporter.Option{exporter.WithForward(next), exporter.WithLocation(time.UTC)},
					provider: []sdkmetric.Option{sdkmetric.WithReader(direct)},
				}.start(t, "")
				work := otherLibrary(a.Meter("other"), rand.New(rand.NewPCG(1, 2)))
				for range 4 {
					for range 60 {
						time.Sleep(time.Second / 2)
						work()
						time.Sleep(time.Second / 2)
					}
					synctest.Wait()
					metricdatatest.AssertEqual(t, collect(t, direct), next.last(), metricdatatest.IgnoreTimestamp())
				}
			})
		})
	}
}

// otherLibrary returns a function that uses every kind of instrument, with
// values whose sums are exact in any order.
func otherLibrary(m metric.Meter, rng *rand.Rand) func() {
	var mu sync.Mutex
	var observed int64
	read := func() int64 {
		mu.Lock()
		defer mu.Unlock()
		return observed
	}
	ints := metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error { o.Observe(read()); return nil })
	_, _ = m.Int64ObservableCounter("observed", ints)
	_, _ = m.Int64ObservableUpDownCounter("level", ints)
	_, _ = m.Int64ObservableGauge("reading", ints)
	_, _ = m.Float64ObservableCounter("observed.float",
		metric.WithFloat64Callback(func(_ context.Context, o metric.Float64Observer) error { o.Observe(float64(read())); return nil }))
	counter, _ := m.Int64Counter("counter")
	upDown, _ := m.Float64UpDownCounter("updown")
	gauge, _ := m.Float64Gauge("gauge")
	sizes, _ := m.Int64Histogram("sizes")
	spread, _ := m.Float64Histogram("spread")
	return func() {
		ctx, with := context.Background(), metric.WithAttributes(attribute.Int("k", rng.IntN(4)))
		counter.Add(ctx, rng.Int64N(9), with)
		upDown.Add(ctx, float64(rng.IntN(9)-4), with)
		gauge.Record(ctx, rng.Float64(), with)
		sizes.Record(ctx, rng.Int64N(20000), with)
		spread.Record(ctx, math.Ldexp(float64(rng.IntN(15)-4), rng.IntN(20)-10), with)
		mu.Lock()
		defer mu.Unlock()
		observed += rng.Int64N(5)
	}
}

func TestForwardingKeepsItsOwnCadence(t *testing.T) {
	for interval, want := range map[string][]string{
		"":       {"23:58:10", "23:59:10", "23:59:59.95", "00:00:10", "00:00:30"},
		"100000": {"23:58:50", "23:59:59.95", "00:00:10", "00:00:30"},
	} {
		t.Setenv("OTEL_METRIC_EXPORT_INTERVAL", interval)
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(24*time.Hour - 170*time.Second)
			next := &sink{}
			a := appConfig{interval: 5 * time.Second, options: []exporter.Option{exporter.WithForward(next), exporter.WithLocation(time.UTC)}}.start(t, "")
			a.search("e", 1)
			time.Sleep(180 * time.Second)
			a.flush()
			time.Sleep(20 * time.Second)
			if err := a.Shutdown(t.Context()); err != nil || !next.closed {
				t.Fatalf("Shutdown: %v; next closed: %v", err, next.closed)
			}
			var got []string
			for _, at := range next.times {
				got = append(got, at.UTC().Format("15:04:05.99"))
			}
			if !slices.Equal(got, want) {
				t.Errorf("interval %q: exports at %v, want %v", interval, got, want)
			}
		})
	}
}

func TestStuckExporterLosesNoDeltasAndDelaysNoStats(t *testing.T) {
	for _, stock := range []bool{false, true} {
		t.Setenv("OTEL_METRIC_EXPORT_INTERVAL", "5")
		addr := miniredis.RunT(t).Addr()
		next := &sink{temporality: sdkmetric.DeltaTemporalitySelector, gate: make(chan struct{})}
		a := appConfig{stock: stock, interval: 5 * time.Millisecond, options: []exporter.Option{exporter.WithForward(next)}}.start(t, addr)
		db := openDB(t, addr)
		for i := range int64(5) {
			a.search("e", 2)
			valkeytest.Eventually(t, "Valkey has the calls", func() bool { return db.hash(today("e").Hash)["queries"] == 2*(i+1) })
		}
		close(next.gate)
		if err := a.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		var calls, timed int64
		for _, rm := range next.exports {
			calls += total(rm, "search.engine.calls")
			durations, _ := find(rm, "search.engine.duration").(metricdata.Histogram[float64])
			for _, p := range durations.DataPoints {
				timed += int64(p.Count)
			}
		}
		if calls != 10 || timed != 10 {
			t.Errorf("stock=%v: forwarded %d calls and %d durations, want 10", stock, calls, timed)
		}
		db.wantCalls(today("e"), 10)
	}
}

type producerFunc func() []metricdata.ScopeMetrics

func (f producerFunc) Produce(context.Context) ([]metricdata.ScopeMetrics, error) { return f(), nil }

func TestProducersAreForwardedEvenIfACallbackFails(t *testing.T) {
	next, bridge := &sink{}, producerFunc(func() []metricdata.ScopeMetrics {
		gauge := metricdata.Gauge[int64]{DataPoints: []metricdata.DataPoint[int64]{{Value: 42}}}
		return []metricdata.ScopeMetrics{{Metrics: []metricdata.Metrics{{Name: "bridged", Data: gauge}}}}
	})
	a := appConfig{options: []exporter.Option{exporter.WithForward(next)}, reader: []exporter.ReaderOption{exporter.WithProducer(bridge)}}.start(t, "")
	_, _ = a.Meter("other").Int64ObservableGauge("broken", metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error { return io.EOF }))
	a.flush()
	if got := total(next.last(), "bridged"); got != 42 {
		t.Errorf("forwarded %d", got)
	}
}

func TestOnlyOurSeriesLimitIsRaised(t *testing.T) {
	next := &sink{}
	a := appConfig{options: []exporter.Option{exporter.WithForward(next)}, provider: []sdkmetric.Option{sdkmetric.WithCardinalityLimit(5)}}.start(t, "")
	sizes, _ := a.Meter("other").Float64Histogram("sizes")
	for i := range 20 {
		sizes.Record(t.Context(), 1, metric.WithAttributes(attribute.Int("k", i)))
		a.search(string(rune('a'+i)), 1)
	}
	a.flush()
	for name, want := range map[string]int{"sizes": 5, "search.engine.duration": 20} {
		if got := len(find(next.last(), name).(metricdata.Histogram[float64]).DataPoints); got != want {
			t.Errorf("%s has %d series, want %d", name, got, want)
		}
	}
}

// The global provider can be set only once, so this runs in a process of its own.
func TestEnginesWrappedBeforeTheProviderIsSetAreAllCounted(t *testing.T) {
	if os.Getenv("OTELSEARCH_TEST_CHILD") == "" {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "OTELSEARCH_TEST_CHILD=1")
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	r, _ := otelsearch.NewRecorder("e")
	addr, next, reports := miniredis.RunT(t).Addr(), &sink{}, handled()
	a := appConfig{options: []exporter.Option{exporter.WithForward(next)}, provider: []sdkmetric.Option{sdkmetric.WithCardinalityLimit(2)}}.start(t, addr)
	r.Record(t.Context(), engine.Outcome{Results: 3, AvgScore: 0.5}, 7*time.Millisecond)
	a.flush()
	if reports.Count("otel.SetMeterProvider") != 1 {
		t.Errorf("reported: %s", reports)
	}
	otel.SetMeterProvider(a.MeterProvider)
	a.flush()
	openDB(t, addr).wantCalls(today("e"), 1)
	if got := len(find(next.last(), "search.engine.calls").(metricdata.Sum[int64]).DataPoints); got != 7 {
		t.Errorf("forwarded %d series of calls", got)
	}
}

// If this fails, the SDK has changed, and the forwarder may no longer be needed.
func TestPeriodicReaderCannotReplaceTheForwarder(t *testing.T) {
	start := func(callback func() error) (*sdkmetric.MeterProvider, *sink) {
		next := &sink{temporality: sdkmetric.DeltaTemporalitySelector}
		a := &app{t: t, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(next)))}
		a.search("e", 5)
		_, _ = a.Meter("other").Int64ObservableGauge("g", metric.WithInt64Callback(func(context.Context, metric.Int64Observer) error { return callback() }))
		return a.MeterProvider, next
	}
	synctest.Test(t, func(t *testing.T) {
		failure := io.EOF
		provider, next := start(func() error { return failure })
		_ = provider.ForceFlush(t.Context())
		failure = nil
		if _ = provider.Shutdown(t.Context()); len(next.exports) != 1 || total(next.last(), "search.engine.calls") != 0 {
			t.Error("a callback's error no longer loses deltas")
		}

		provider, next = start(func() error { return nil })
		if _ = provider.Shutdown(within(t, 0)); len(next.exports) > 0 {
			t.Error("an ended context no longer loses the last collection")
		}

		provider, _ = start(func() error { time.Sleep(time.Hour); return nil })
		began := time.Now()
		if _ = provider.Shutdown(within(t, time.Second)); time.Since(began) < time.Hour {
			t.Error("a stuck callback no longer holds up Shutdown")
		}
	})
}

func otlpTo(t *testing.T, handler http.HandlerFunc) exporter.Option {
	receiver := httptest.NewServer(handler)
	t.Cleanup(receiver.Close)
	otlp, err := otlpmetrichttp.New(t.Context(), otlpmetrichttp.WithEndpointURL(receiver.URL+"/v1/metrics"))
	if err != nil {
		t.Fatal(err)
	}
	return exporter.WithForward(otlp)
}

func TestHungOTLPReceiverCostsValkeyNothing(t *testing.T) {
	server := valkeytest.Start(t)
	a := startApp(t, server.Addr, otlpTo(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	a.search("e", 4)
	if err := a.Shutdown(within(t, 2*time.Second)); err == nil {
		t.Error("Shutdown hid the hung receiver")
	}
	openDB(t, server.Addr).wantCalls(today("e"), 4)
}

func TestValkeyDownCostsOTLPNothing(t *testing.T) {
	bodies := make(chan string, 1)
	a := startApp(t, valkeytest.FreeAddr(t), otlpTo(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	a.search("my engine", 4)
	wantUnwritten(t, a.Shutdown(within(t, 2*time.Second)), 4)
	select {
	case body := <-bodies:
		if !strings.Contains(body, "search.engine.calls") || !strings.Contains(body, "my engine") || !strings.Contains(body, "service.name") {
			t.Errorf("receiver got %q", body)
		}
	default:
		t.Error("nothing was forwarded")
	}
}
