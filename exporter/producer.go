package exporter

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// metricsOf returns an engine's totals as the metric data that an SDK collection
// would give, but without times. Made straight from the record, the data waits for
// no callback, passes through no view, and never parts a call from its latency bucket.
func metricsOf(name string, totals *schema.Row) []metricdata.Metrics {
	metrics := make([]metricdata.Metrics, 0, len(schema.EveryCounter)+1)
	for i, c := range schema.EveryCounter {
		sum := metricdata.Sum[int64]{Temporality: metricdata.CumulativeTemporality, IsMonotonic: true}
		record.EachSeries(&schema.EveryCounter[i], name, totals, func(attrs attribute.Set, total int64) {
			sum.DataPoints = append(sum.DataPoints, metricdata.DataPoint[int64]{Attributes: attrs, Value: total})
		})
		metrics = append(metrics, metricdata.Metrics{Name: c.Name, Data: sum})
	}
	histogram := metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality}
	for status := range engine.Status(schema.NumStatuses) {
		if totals[status] == 0 {
			continue
		}
		counts := make([]uint64, schema.NumBuckets)
		for i := range counts {
			counts[i] = uint64(totals[schema.FirstBucket(status)+schema.Column(i)])
		}
		histogram.DataPoints = append(histogram.DataPoints, metricdata.HistogramDataPoint[float64]{
			Attributes: attribute.NewSet(attribute.String(schema.EngineKey, name), attribute.String(schema.StatusKey, status.String())),
			Count:      uint64(totals[status]), Bounds: schema.Bounds[:], BucketCounts: counts,
		})
	}
	return append(metrics, metricdata.Metrics{Name: schema.Duration, Data: histogram})
}
