package record_test

import (
	"context"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// The finder hears of the instruments of both providers, as if they were set up at once.
func TestFinderFindsOnlyItsProvidersSource(t *testing.T) {
	finder := record.NewFinder()
	nominating := sdkmetric.WithAggregationSelector(func(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
		finder.Nominate()
		return sdkmetric.DefaultAggregationSelector(kind)
	})
	readers := map[string]sdkmetric.Reader{"ours": sdkmetric.NewManualReader(nominating), "theirs": sdkmetric.NewManualReader(nominating)}
	for name, reader := range readers {
		r, _ := record.For(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), name)
		r.Count(schema.Paused)
	}

	collections := 0
	for range 2 {
		err := finder.Find(t.Context(), time.Minute, func(ctx context.Context) error {
			collections++
			return readers["ours"].Collect(ctx, &metricdata.ResourceMetrics{})
		})
		if found := finder.Found(); err != nil || len(found) != 1 || collections != 1 {
			t.Fatalf("found %d sources in %d collections: %v", len(found), collections, err)
		}
	}
	for name, totals := range finder.Found()[0].Totals {
		if name != "ours" || totals[schema.Paused] != 1 {
			t.Errorf("%s has %s", name, schema.Pack(totals[:]))
		}
	}
}
