package exporter

import (
	"iter"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// enginesPerBatch bounds the metric data held at once, which is about 5 kB for
// each engine.
const enginesPerBatch = 128

// A producer makes a source's metric data straight from its records. No other
// library's callback can delay that, no view can alter it, and a call's counters
// and latency bucket always come together.
type producer struct {
	source *record.Source
	cursor record.Cursor
}

// produce yields the engines that have changed since the last time, in batches.
// Points have no times, since the exporter dates a batch as a whole.
func (p *producer) produce() iter.Seq[metricdata.ScopeMetrics] {
	return func(yield func(metricdata.ScopeMetrics) bool) {
		var b batch
		for name, totals := range p.source.Changed(&p.cursor) {
			if b.add(name, totals); b.engines == enginesPerBatch && !yield(b.take(p.source)) {
				return
			}
		}
		if b.engines > 0 {
			yield(b.take(p.source))
		}
	}
}

type batch struct {
	engines   int
	counters  [len(schema.Counters) + len(schema.OptionalCounters)][]metricdata.DataPoint[int64]
	durations []metricdata.HistogramDataPoint[float64]
}

func (b *batch) add(name string, totals *schema.Row) {
	b.engines++
	for i := range b.counters {
		record.EachSeries(&schema.EveryCounter[i], name, totals, func(attrs attribute.Set, total int64) {
			b.counters[i] = append(b.counters[i], metricdata.DataPoint[int64]{Attributes: attrs, Value: total})
		})
	}
	for status := range engine.Status(schema.NumStatuses) {
		if totals[status] == 0 {
			continue
		}
		counts := make([]uint64, schema.NumBuckets)
		for i := range counts {
			counts[i] = uint64(totals[schema.FirstBucket(status)+schema.Column(i)])
		}
		b.durations = append(b.durations, metricdata.HistogramDataPoint[float64]{
			Attributes: attribute.NewSet(attribute.String(schema.EngineKey, name), attribute.String(schema.StatusKey, status.String())),
			Count:      uint64(totals[status]), Bounds: schema.Bounds[:], BucketCounts: counts,
		})
	}
}

// take returns the batch as metric data, and empties it.
func (b *batch) take(source *record.Source) metricdata.ScopeMetrics {
	sm := metricdata.ScopeMetrics{Scope: instrumentation.Scope{
		Name: schema.Scope, Attributes: attribute.NewSet(attribute.String(schema.WriterKey, source.WriterID())),
	}}
	for i, points := range b.counters {
		sum := metricdata.Sum[int64]{Temporality: metricdata.CumulativeTemporality, IsMonotonic: true, DataPoints: points}
		sm.Metrics = append(sm.Metrics, metricdata.Metrics{Name: schema.EveryCounter[i].Name, Data: sum})
	}
	histogram := metricdata.Histogram[float64]{Temporality: metricdata.CumulativeTemporality, DataPoints: b.durations}
	sm.Metrics = append(sm.Metrics, metricdata.Metrics{Name: schema.Duration, Data: histogram})
	*b = batch{}
	return sm
}
