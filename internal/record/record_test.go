package record_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/record"
)

func TestOnlyEnginesThatHaveChangedAreRead(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	a, _ := record.For(provider, "a")
	b, _ := record.For(provider, "b")
	var source *record.Source
	if err := reader.Collect(record.Discover(t.Context(), func(s *record.Source) { source = s }), &metricdata.ResourceMetrics{}); err != nil {
		t.Fatal(err)
	}

	var cursor record.Cursor
	for i, step := range []struct {
		change func()
		want   []string
	}{
		{func() {}, nil},
		{func() { a.Add(t.Context(), &record.Call{Latency: time.Second}) }, []string{"a"}},
		{func() {}, nil},
		{func() { b.Refuse(engine.CauseOther) }, []string{"b"}},
		{func() { a.AddRanking(record.Ranking{Shown: 1}); b.AddRanking(record.Ranking{Agreed: 1}) }, []string{"a", "b"}},
	} {
		step.change()
		if got := slices.Sorted(maps.Keys(maps.Collect(source.Changed(&cursor)))); !slices.Equal(got, step.want) {
			t.Errorf("step %d: read %q, want %q", i, got, step.want)
		}
	}
}
