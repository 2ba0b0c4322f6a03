package gate_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/gate"
	"github.com/otelsearch/otelsearch/internal/testkit/traffic"
	"github.com/otelsearch/otelsearch/internal/testkit/valkeytest"
)

func TestBadOptionsAreNamed(t *testing.T) {
	for want, opts := range map[string][]gate.Option{
		"an option is nil":         {nil},
		"logger is nil":            {gate.WithLogger(nil)},
		"meter provider is nil":    {gate.WithMeterProvider(nil)},
		"time zone is nil":         {gate.WithLocation(nil)},
		"invalid Valkey URL":       {gate.WithURL("http://example.com")},
		"key prefix":               {gate.WithPrefix("{a}")},
		"name is empty":            {gate.WithLimits("", gate.Limits{})},
		`"brave": PerSecond is -1`: {perSecond(-1)},
		"PerSecond is NaN":         {perSecond(math.NaN())},
		"less than one call a day": {perSecond(1e-300)},
		"PerDay is -1":             {perDay(-1)},
		"PerMonth is -1":           {gate.WithLimits(name, gate.Limits{PerMonth: -1})},
		"given twice":              {perSecond(1), perDay(1)},
	} {
		if _, err := gate.New(opts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestItWorksAndClosesWithAValkeyThatWasNeverThere(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	t.Setenv("VALKEY_URL", valkeytest.FreeAddr(t))
	log := new(logbook)
	g, err := gate.New(perDay(100), log.option())
	if err != nil {
		t.Fatal(err)
	}
	defer g.Close()
	calls, err := untilRefused(t, through(t, g, new(mock).search))
	if r := refusal(t, err, engine.CauseQuota); calls != 25 || !r.Until.IsZero() {
		t.Errorf("%d calls passed, and then: %v", calls, err)
	}
	valkeytest.Eventually(t, "it says so", func() bool { return log.count("cannot use Valkey") == 1 })
}

func TestLimitsThatNoCallComesUnderAreReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits, log := gate.Limits{PerDay: 1}, new(logbook)
		g := newGate(t, log.option(), gate.WithLimits("Brave", limits), gate.WithLimits("bnig", limits), gate.WithLimits("used", limits))
		time.Sleep(time.Hour)
		if log.String() != "" {
			t.Errorf("with no calls at all: %s", log)
		}
		_, _ = g.Admit(t.Context(), "used")
		_, _ = g.Admit(t.Context(), name)
		if log.count("engine=brave declared=Brave") != 1 {
			t.Errorf("a name in the wrong case: %s", log)
		}
		time.Sleep(time.Hour)
		if log.count("engines=[bnig]") != 1 {
			t.Errorf("a mistyped name: %s", log)
		}
	})
}

func TestGaugesShowSuspensionsLimitsAndQuotas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := traffic.VirtualValkey(t)
		reader := sdkmetric.NewManualReader()
		g := newGate(t, gate.WithClient(client), gate.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))),
			gate.WithLimits("paid", gate.Limits{PerMonth: 10}))
		traffic.Load{PerSecond: 300, For: 2 * time.Second, Deadline: time.Second}.Run([]traffic.Search{through(t, g, traffic.Queue(4, quick, 1))})
		permit, err := g.Admit(t.Context(), "paid")
		if err != nil {
			t.Fatal(err)
		}
		permit.Done(engine.Verdict{Status: engine.StatusRateLimited, RetryAfter: time.Minute}, 0)

		var data metricdata.ResourceMetrics
		if err := reader.Collect(t.Context(), &data); err != nil {
			t.Fatal(err)
		}
		got := map[string]int64{}
		for _, m := range data.ScopeMetrics[0].Metrics {
			for _, p := range m.Data.(metricdata.Gauge[int64]).DataPoints {
				got[fmt.Sprintf("%s{%s}", m.Name, p.Attributes.Encoded(attribute.DefaultEncoder()))] = p.Value
			}
		}
		const limit = "search.gate.concurrency.limit{search.engine.name=brave}"
		want := map[string]int64{
			"search.gate.connected{}":                                                        1,
			"search.gate.suspended{search.engine.name=brave}":                                0,
			"search.gate.suspended{search.engine.name=paid,search.reason=rate_limited}":      1,
			"search.gate.quota.limit{search.engine.name=paid,search.quota.period=month}":     10,
			"search.gate.quota.remaining{search.engine.name=paid,search.quota.period=month}": 9,
			limit: min(max(got[limit], 4), 70),
		}
		if !maps.Equal(got, want) {
			t.Errorf("got %v\nwant %v", got, want)
		}
	})
}

func TestAHealthyCallAllocatesNothing(t *testing.T) {
	g := newGate(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	if n := testing.AllocsPerRun(1000, func() {
		permit, _ := g.Admit(ctx, name)
		permit.Done(engine.Verdict{}, ms)
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
