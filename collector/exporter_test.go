package collector_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/otelsearch/otelsearch/collector"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.loop")) // which fuzzing starts
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a running exporter, and what it says about itself.
type rig struct {
	exporter.Metrics
	t         testing.TB
	telemetry *componenttest.Telemetry
	logs      *observer.ObservedLogs
}

func startExporter(t testing.TB, s settings) rig {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	r := rig{t: t, telemetry: componenttest.NewTelemetry(), logs: logs}
	factory := collector.NewFactory()
	set := exportertest.NewNopSettings(factory.Type())
	set.TelemetrySettings = r.telemetry.NewTelemetrySettings()
	set.Logger = zap.New(core)

	var err error
	r.Metrics, err = factory.CreateMetrics(t.Context(), set, configure(t, s))
	must(t, err)
	must(t, r.Start(t.Context(), componenttest.NewNopHost()))
	t.Cleanup(func() { must(t, r.Shutdown(context.WithoutCancel(t.Context()))) })
	return r
}

func (r rig) send(md pmetric.Metrics) error {
	return collector.WithoutBoundedWait(r.Metrics).ConsumeMetrics(r.t.Context(), md)
}

// refused returns the count of refused points, by reason.
func (r rig) refused() map[string]int64 {
	counts := map[string]int64{}
	if m, err := r.telemetry.GetMetric("otelcol_exporter_enginestats_refused_points"); err == nil {
		for _, p := range m.Data.(metricdata.Sum[int64]).DataPoints {
			reason, _ := p.Attributes.Value("reason")
			counts[reason.AsString()] = p.Value
		}
	}
	return counts
}

// now is fixed, so that no test can straddle midnight by chance.
var now = time.Now()

// An export is one collection of one engine: six counters, then the histogram.
type export struct {
	pmetric.Metrics
	pmetric.ScopeMetrics
}

// collection returns the totals, as of at, of an app that began five minutes earlier.
func collection(name string, at time.Time, calls int64) export {
	md := pmetric.NewMetrics()
	sm := md.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty()
	sm.Scope().SetName(schema.Scope)
	sm.Scope().Attributes().PutStr(schema.WriterKey, "w")
	label := func(p interface {
		Attributes() pcommon.Map
		SetStartTimestamp(pcommon.Timestamp)
		SetTimestamp(pcommon.Timestamp)
	}) {
		p.Attributes().PutStr(schema.EngineKey, name)
		p.SetStartTimestamp(pcommon.NewTimestampFromTime(at.Add(-5 * time.Minute)))
		p.SetTimestamp(pcommon.NewTimestampFromTime(at))
	}
	for _, c := range required {
		m := sm.Metrics().AppendEmpty()
		m.SetName(c.Name)
		m.SetEmptySum().SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
		for i := range c.Width() {
			p := m.Sum().DataPoints().AppendEmpty()
			label(p)
			p.SetIntValue(0)
			if c.Key != "" {
				p.Attributes().PutStr(c.Key, c.Values[i])
			}
		}
	}
	m := sm.Metrics().AppendEmpty()
	m.SetName(schema.Duration)
	m.SetEmptyHistogram().SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
	p := m.Histogram().DataPoints().AppendEmpty()
	label(p)
	p.Attributes().PutStr(schema.StatusKey, "ok")
	p.ExplicitBounds().Append(0.05)
	p.BucketCounts().Append(uint64(calls), 0)

	e := export{md, sm}
	e.okCalls().SetIntValue(calls)
	return e
}

var required = slices.DeleteFunc(slices.Clone(schema.Counters), func(c schema.Counter) bool { return c.Optional() })

func (e export) calls() pmetric.Metric            { return e.ScopeMetrics.Metrics().At(0) }
func (e export) okCalls() pmetric.NumberDataPoint { return e.calls().Sum().DataPoints().At(0) }
func (e export) duration() pmetric.Metric         { return e.ScopeMetrics.Metrics().At(len(required)) }
func (e export) okDuration() pmetric.HistogramDataPoint {
	return e.duration().Histogram().DataPoints().At(0)
}

func merge(exports ...export) pmetric.Metrics {
	md := pmetric.NewMetrics()
	for _, e := range exports {
		e.ResourceMetrics().At(0).CopyTo(md.ResourceMetrics().AppendEmpty())
	}
	return md
}

func wantQueries(t *testing.T, server *valkeytest.Server, key string, want int64) {
	t.Helper()
	if got, _ := server.Do("HGET", key, "queries").AsInt64(); got != want {
		t.Errorf("%s has %d queries, want %d", key, got, want)
	}
}

func today(name string) string { return store.DefaultLayout().Keys(name, now).Hash }

func TestBadPointsAreCountedAndDoNotBlockTheRest(t *testing.T) {
	server := valkeytest.Start(t)
	for name, c := range map[string]struct {
		spoil   func(export)
		reason  string
		points  int64
		message string
	}{
		"brace in name":  {func(e export) { e.okCalls().Attributes().PutStr(schema.EngineKey, "a}b") }, "name", 1, "contains a brace"},
		"number as name": {func(e export) { e.okCalls().Attributes().PutInt(schema.EngineKey, 1) }, "name", 1, "search.engine.name is empty"},
		"no writer":      {func(e export) { e.Scope().Attributes().Clear() }, "name", 16, "search.writer.id"},
		"no time":        {func(e export) { e.okCalls().SetTimestamp(0) }, "timestamp", 1, "1970-01-01"},
		"end of time":    {func(e export) { e.okCalls().SetTimestamp(math.MaxInt64) }, "timestamp", 1, "2262-04-11"},
		"no start":       {func(e export) { e.okCalls().SetStartTimestamp(0) }, "timestamp", 1, "start time is missing"},
		"start in us":    {func(e export) { e.okCalls().SetStartTimestamp(pcommon.Timestamp(now.UnixMicro())) }, "timestamp", 1, "not in nanoseconds"},
		"negative":       {func(e export) { e.okCalls().SetIntValue(-1) }, "value", 1, "-1 is negative"},
		"NaN":            {func(e export) { e.okCalls().SetDoubleValue(math.NaN()) }, "value", 1, "NaN is not a count"},
		"huge":           {func(e export) { e.okCalls().SetDoubleValue(1e19) }, "value", 1, "1e+19 is not a count"},
		"extra bucket":   {func(e export) { e.okDuration().BucketCounts().Append(1) }, "value", 1, "3 bucket counts for 1 bounds"},
		"unknown status": {func(e export) { e.okCalls().Attributes().PutStr(schema.StatusKey, "OK") }, "instrument", 1, `cannot be "OK"`},
		"no status":      {func(e export) { e.okDuration().Attributes().Remove(schema.StatusKey) }, "instrument", 1, "search.status"},
		"wrong unit":     {func(e export) { e.duration().SetUnit("ms") }, "instrument", 1, "its unit must be s"},
		"wrong kind":     {func(e export) { e.calls().SetEmptyGauge().DataPoints().AppendEmpty() }, "instrument", 1, "cannot be a Gauge"},
		"coarse buckets": {func(e export) { e.okDuration().ExplicitBounds().SetAt(0, 5) }, "buckets", 1, "meant for milliseconds"},
		"delta": {
			func(e export) { e.calls().Sum().SetAggregationTemporality(pmetric.AggregationTemporalityDelta) },
			"delta", 7, "TEMPORALITY_PREFERENCE",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, bad := startExporter(t, settings{"url": server.Addr}), collection("bad", now, 1)
			c.spoil(bad)
			for range 2 {
				must(t, r.send(merge(bad, collection(name, now, 5))))
			}
			wantQueries(t, server, today(name), 5)
			if got := r.refused(); !maps.Equal(got, map[string]int64{c.reason: 2 * c.points}) {
				t.Errorf("refused %v, want %d for %s", got, 2*c.points, c.reason)
			}
			logs := r.logs.FilterMessage("Refused points").All()
			if len(logs) != 1 || !strings.Contains(logs[0].ContextMap()["error"].(string), c.message) {
				t.Errorf("logged %v, want %q once", logs, c.message)
			}
		})
	}
}

func TestCallsOfAMisspeltStatusCountAsErrors(t *testing.T) {
	server := valkeytest.Start(t)
	r := startExporter(t, settings{"url": server.Addr})
	for round := range int64(3) {
		e := collection("brave", now, 5)
		points := e.calls().Sum().DataPoints()
		points.At(int(schema.Error)).SetIntValue(1)
		for _, status := range []string{"timout", "Error"} {
			p := points.AppendEmpty()
			e.okCalls().CopyTo(p)
			p.Attributes().PutStr(schema.StatusKey, status)
			p.SetIntValue(round)
		}
		for range 2 {
			must(t, r.send(merge(e, collection("wiki", now, 5))))
		}
		wantQueries(t, server, today("brave"), 6+2*round)
		if got, _ := server.Do("HGET", today("brave"), "errors").AsInt64(); got != 1+2*round {
			t.Errorf("brave has %d errors, want %d", got, 1+2*round)
		}
	}
	wantQueries(t, server, today("wiki"), 5)
	if logs := fmt.Sprint(r.logs.AllUntimed()); !strings.Contains(logs, `"timout"; such calls count as errors`) {
		t.Errorf("logged %s", logs)
	}
}

// The Collector's usual retry drops a request after five minutes.
func TestAcknowledgedRequestIsStillRetriedAfterALongOutage(t *testing.T) {
	nobody := valkeytest.FreeAddr(t)
	synctest.Test(t, func(t *testing.T) {
		r := startExporter(t, settings{"url": nobody, "sending_queue": settings{"wait_for_result": false}})
		must(t, r.ConsumeMetrics(t.Context(), collection("brave", time.Now(), 5).Metrics))
		time.Sleep(15 * time.Minute)
		r.logs.TakeAll()
		time.Sleep(time.Minute)
		if r.logs.FilterMessageSnippet("Will retry").Len() == 0 {
			t.Error("the request was given up")
		}
	})
}

func TestOtherSDKsHabitsAreAccepted(t *testing.T) {
	server := valkeytest.Start(t)
	r := startExporter(t, settings{"url": server.Addr})
	for name, change := range map[string]func(export){
		"double":             func(e export) { e.okCalls().SetDoubleValue(5.9) },
		"constant attribute": func(e export) { e.okCalls().Attributes().PutStr("region", "eu") },
		"unit as a number":   func(e export) { e.calls().SetUnit("1") },
		"id on the resource": func(e export) { e.Scope().Attributes().MoveTo(e.ResourceMetrics().At(0).Resource().Attributes()) },
		"no histogram":       func(e export) { e.duration().SetName("other") },
		"end of a series": func(e export) {
			e.okDuration().Attributes().Clear()
			e.okDuration().SetFlags(pmetric.DefaultDataPointFlags.WithNoRecordedValue(true))
		},
	} {
		e := collection(name, now, 5)
		change(e)
		must(t, r.send(e.Metrics))
		wantQueries(t, server, today(name), 5)
	}
	if r.logs.Len() > 0 {
		t.Errorf("logged %v", r.logs.All())
	}
}

func TestDaysEndInTheConfiguredZone(t *testing.T) {
	server := valkeytest.Start(t)
	zone, err := time.LoadLocation("Asia/Kathmandu")
	must(t, err)
	layout := store.Layout{Prefix: "engine_stats", Location: zone}
	midnight := layout.Day(now)
	before, after := collection("brave", midnight.Add(-time.Second), 5), collection("brave", midnight, 7)

	for _, md := range []pmetric.Metrics{before.Metrics, after.Metrics, merge(after, before)} {
		must(t, startExporter(t, settings{"url": server.Addr, "timezone": zone.String()}).send(md))
	}
	wantQueries(t, server, layout.Keys("brave", midnight.Add(-1)).Hash, 5)
	wantQueries(t, server, layout.Keys("brave", midnight).Hash, 2)
}

func TestOnlyAnOutageInvitesARetry(t *testing.T) {
	server := valkeytest.Start(t)
	r := startExporter(t, settings{"url": server.Addr, "retry_on_failure": settings{"enabled": false}})

	server.Do("SET", today("taken"), "text")
	if err := r.send(merge(collection("taken", now, 1), collection("brave", now, 5))); !consumererror.IsPermanent(err) {
		t.Errorf("got %v for a key of the wrong type, want a permanent error", err)
	}
	wantQueries(t, server, today("brave"), 5)

	server.Kill()
	bad := collection("a{b}", now, 1)
	if err := r.send(merge(bad, collection("brave", now, 6))); err == nil || consumererror.IsPermanent(err) || len(r.refused()) > 0 {
		t.Errorf("got %v and refused %v in an outage, want an error to retry and no count yet", err, r.refused())
	}
	if err := r.send(bad.Metrics); !consumererror.IsPermanent(err) {
		t.Errorf("got %v for nothing but bad points, want a permanent error", err)
	}
}

func TestRequestThatOutlastsItsWaitIsRefusedButStillWritten(t *testing.T) {
	server := valkeytest.New(t)
	valkeytest.Program(t, server.Program)
	r := startExporter(t, settings{"url": server.Addr})
	for _, name := range []string{"first", "second"} {
		if err := r.ConsumeMetrics(t.Context(), collection(name, now, 5).Metrics); err == nil || consumererror.IsPermanent(err) {
			t.Errorf("got %v in an outage, want an error that invites a retry", err)
		}
	}
	server.Start()
	for _, name := range []string{"first", "second"} {
		valkeytest.Eventually(t, "the queue is written", func() bool { return server.Says("5", "HGET", today(name), "queries") })
	}
	valkeytest.Eventually(t, "a request succeeds", func() bool { return r.ConsumeMetrics(t.Context(), collection("first", now, 5).Metrics) == nil })
	wantQueries(t, server, today("first"), 5)
}

func TestShutdownGivesUpOnAHungValkey(t *testing.T) {
	t.Parallel()
	proxy := valkeytest.StartProxy(t, valkeytest.Start(t).Addr)
	proxy.Set(valkeytest.Hang)
	r := startExporter(t, settings{"url": proxy.Addr, "timeout": "1h", "sending_queue": settings{"num_consumers": 1}})
	for range 3 {
		if r.ConsumeMetrics(t.Context(), collection("brave", now, 5).Metrics) == nil {
			t.Error("a request succeeded without Valkey")
		}
	}
	// The test's cleanup shuts the exporter down, and must not take three hours.
}

func TestLossesAndUncertainCountsAreLoggedAndCounted(t *testing.T) {
	server := valkeytest.Start(t)
	layout := store.DefaultLayout()
	old := func(calls int64) pmetric.Metrics {
		e := collection("brave", now, calls)
		for _, m := range e.ScopeMetrics.Metrics().All() {
			if m.Type() == pmetric.MetricTypeSum {
				for _, p := range m.Sum().DataPoints().All() {
					p.SetStartTimestamp(pcommon.NewTimestampFromTime(now.Add(-30 * 24 * time.Hour)))
				}
			}
		}
		return e.Metrics
	}
	r := startExporter(t, settings{"url": server.Addr})
	must(t, r.send(old(1000)))
	must(t, r.send(old(1005)))
	server.Do("DEL", layout.Keys("brave", now).Ledger)
	must(t, r.send(old(1007)))
	wantQueries(t, server, today("brave"), 7)

	for name, text := range map[string]string{"uncertain_writes": "counts from this export on", "losses": "has lost: ledger"} {
		if _, err := r.telemetry.GetMetric("otelcol_exporter_enginestats_" + name); err != nil {
			t.Error(err)
		}
		if logs := fmt.Sprint(r.logs.AllUntimed()); !strings.Contains(logs, text) {
			t.Errorf("logged %s, want %q", logs, text)
		}
	}
}

func TestTimeZoneIsStoredAndAMismatchLogged(t *testing.T) {
	server := valkeytest.Start(t)
	must(t, startExporter(t, settings{"url": server.Addr, "timezone": "Asia/Kathmandu"}).send(collection("brave", now, 1).Metrics))
	r := startExporter(t, settings{"url": server.Addr})
	must(t, r.send(collection("wiki", now, 1).Metrics))
	if logs := fmt.Sprint(r.logs.AllUntimed()); !strings.Contains(logs, "another in Asia/Kathmandu") {
		t.Errorf("logged %s, want the other zone", logs)
	}
}

func TestUnrelatedMetricsCostNothingEach(t *testing.T) {
	r := startExporter(t, settings{"url": valkeytest.FreeAddr(t)}) // nor do they need Valkey
	foreign := collection("brave", now, 1)
	foreign.Scope().SetName("another/library")
	allocs := func(md pmetric.Metrics) float64 {
		return testing.AllocsPerRun(20, func() { must(t, r.ConsumeMetrics(t.Context(), md)) })
	}
	if one, many := allocs(foreign.Metrics), allocs(merge(slices.Repeat([]export{foreign}, 1000)...)); many > one+20 {
		t.Errorf("%v allocations for a thousand scopes, against %v for one", many, one)
	}
}

// FuzzOTLP checks that no request is taken for an outage, and so sent for ever,
// and that none counts again when it is repeated.
func FuzzOTLP(f *testing.F) {
	exponential := collection("brave", now.Add(-24*time.Hour), 2)
	histogram := exponential.duration().SetEmptyExponentialHistogram()
	histogram.SetAggregationTemporality(pmetric.AggregationTemporalityCumulative)
	p := histogram.DataPoints().AppendEmpty()
	exponential.okCalls().Attributes().CopyTo(p.Attributes())
	p.SetStartTimestamp(1e18)
	p.SetTimestamp(exponential.okCalls().Timestamp())
	p.Positive().BucketCounts().Append(1, math.MaxUint64)
	for _, md := range []pmetric.Metrics{collection("brave", now, math.MaxInt64).Metrics, merge(collection("brave", now, 5), exponential)} {
		seed, err := (&pmetric.ProtoMarshaler{}).MarshalMetrics(md)
		must(f, err)
		f.Add(seed)
	}

	server := valkeytest.Start(f)
	client := valkeytest.Client(f, server.Addr)
	f.Fuzz(func(t *testing.T, request []byte) {
		md, err := (&pmetric.ProtoUnmarshaler{}).UnmarshalMetrics(request)
		if err != nil {
			return
		}
		must(t, client.Do(t.Context(), client.B().Flushall().Build()).Error())
		var hashes [2]map[string]map[string]int64
		for i := range hashes {
			r := startExporter(t, settings{"url": server.Addr, "retry_on_failure": settings{"enabled": false}, "timeout": 0})
			if err := r.send(md); err != nil && !consumererror.IsPermanent(err) {
				t.Fatal(err)
			}
			keys, err := client.Do(t.Context(), client.B().Keys().Pattern("engine_stats:*").Build()).AsStrSlice()
			must(t, err)
			hashes[i] = map[string]map[string]int64{}
			for _, key := range keys {
				hashes[i][key], err = client.Do(t.Context(), client.B().Hgetall().Key(key).Build()).AsIntMap()
				must(t, err)
			}
		}
		if !maps.EqualFunc(hashes[0], hashes[1], maps.Equal) {
			t.Errorf("a repeat changed %v to %v", hashes[0], hashes[1])
		}
	})
}
