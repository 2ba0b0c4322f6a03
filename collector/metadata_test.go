package collector

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap/confmaptest"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

func TestMetadataDescribesTheExporter(t *testing.T) {
	conf, err := confmaptest.LoadConf("metadata.yaml")
	if err != nil {
		t.Fatal(err)
	}
	factory := NewFactory()
	want := map[string]string{
		"type": factory.Type().String(),
		"status::stability::" + strings.ToLower(factory.MetricsStability().String()): "[metrics]",
	}
	want["attributes::reason::enum"] = fmt.Sprint(slices.Sorted(maps.Values(reasons)))

	telemetry, set := componenttest.NewTelemetry(), exportertest.NewNopSettings(factory.Type())
	set.TelemetrySettings = telemetry.NewTelemetrySettings()
	r, err := newReporter(set)
	if err != nil {
		t.Fatal(err)
	}
	for _, w := range append(slices.Collect(maps.Values(r.refused)), r.held, r.lost, r.uncertain) {
		w.raise(t.Context(), 1, nil)
	}
	var collected metricdata.ResourceMetrics
	if err := telemetry.Reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		key := "telemetry::metrics::" + strings.TrimPrefix(m.Name, "otelcol_")
		want[key+"::description"], want[key+"::unit"] = m.Description, m.Unit
	}

	for key, value := range want {
		if got := fmt.Sprint(conf.Get(key)); got != value {
			t.Errorf("%s is %q, want %q", key, got, value)
		}
	}
}
