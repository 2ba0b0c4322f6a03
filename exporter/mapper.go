package exporter

import (
	"fmt"
	"strings"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// A mapper assembles each engine's lifetime totals from a stock reader's metric data.
type mapper struct {
	engines map[store.Stream]*assembly
	problem error     // why some calls are not stored; it lasts, as views and limits do
	coarse  sync.Once // tells of a histogram that is left out
}

// An assembly is one engine's totals, as far as their points have arrived.
type assembly struct {
	totals schema.Row
	seen   uint64                   // a bit for each required column that the latest collection has shown
	timed  [schema.NumStatuses]bool // the statuses whose histogram has ever arrived
}

var errOverflow = fmt.Errorf("otelsearch: the reader's cardinality limit cut off some engines, whose calls are not stored; "+
	"use exporter.NewReader, or raise the limit to %d series for each engine", schema.MaxWidth)

// whole reports whether the latest collection has shown every required counter. Totals wait
// for that, so a view, a series limit or a split collection never stores results without calls.
func (a *assembly) whole() bool { return a.seen == schema.AllCounters }

// add takes one writer's metrics.
func (m *mapper) add(writerID string, metrics []metricdata.Metrics) {
	for _, metric := range metrics {
		switch data := metric.Data.(type) {
		case metricdata.Sum[int64]:
			counter := schema.FindCounter(metric.Name)
			for i := 0; counter != nil && i < len(data.DataPoints); i++ {
				m.addCount(writerID, counter, data.Temporality, &data.DataPoints[i])
			}
		case metricdata.Gauge[int64]: // observed with the counters, and exported after them
			for _, p := range data.DataPoints {
				if a := m.assembly(writerID, &p.Attributes); a != nil {
					m.blameView(schema.MissingCounters(a.seen)...)
				}
			}
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				buckets := schema.ExplicitBuckets(p.Bounds, p.BucketCounts)
				m.addLatency(writerID, metric.Name, data.Temporality, &p.Attributes, buckets, schema.CheckBounds(p.Bounds))
			}
		case metricdata.ExponentialHistogram[float64]:
			for _, p := range data.DataPoints {
				buckets := schema.ExponentialBuckets(p.Scale, p.PositiveBucket.Offset, p.ZeroCount, p.PositiveBucket.Counts)
				m.addLatency(writerID, metric.Name, data.Temporality, &p.Attributes, buckets, schema.CheckScale(p.Scale))
			}
		}
	}
}

func (m *mapper) addCount(writerID string, counter *schema.Counter, t metricdata.Temporality, p *metricdata.DataPoint[int64]) {
	column, ok := counter.Column(text(&p.Attributes, counter.Key))
	a := m.assembly(writerID, &p.Attributes)
	if a == nil || !ok {
		if p.Attributes.HasValue(schema.OverflowKey) {
			m.problem = errOverflow
		} else if !counter.Optional() {
			m.blameView(counter.Name)
		}
		return
	}
	if !counter.Optional() {
		if a.seen&(1<<column) != 0 { // the next collection has begun
			m.blameView(schema.MissingCounters(a.seen)...)
			a.seen = 0
		}
		a.seen |= 1 << column
	}
	a.set(t, column, p.Value)
}

func (m *mapper) addLatency(writerID, metric string, t metricdata.Temporality, attrs *attribute.Set,
	buckets schema.Buckets, tooCoarse error,
) {
	status, ok := schema.ParseStatus(text(attrs, schema.StatusKey))
	a := m.assembly(writerID, attrs)
	if metric != schema.Duration || a == nil || !ok {
		return
	}
	// A new engine's histogram can be one collection ahead, so only a second one
	// proves that counters are missing.
	if a.timed[status] {
		m.blameView(schema.MissingCounters(a.seen)...)
	}
	a.timed[status] = true
	if tooCoarse != nil {
		m.coarse.Do(func() { otel.Handle(fmt.Errorf("otelsearch: a view on %s: %w", schema.Duration, tooCoarse)) })
		return
	}
	for i, n := range buckets {
		a.set(t, schema.FirstBucket(status)+schema.Column(i), n)
	}
}

// assembly returns the assembly of a point's engine, or nil if the point names none.
func (m *mapper) assembly(writerID string, attrs *attribute.Set) *assembly {
	id := store.Stream{Writer: writerID, Engine: text(attrs, schema.EngineKey)}
	if m.engines[id] == nil && id.Engine != "" {
		m.engines[id] = new(assembly)
	}
	return m.engines[id]
}

func (a *assembly) set(t metricdata.Temporality, column schema.Column, value int64) {
	if t == metricdata.DeltaTemporality {
		value = schema.Add(a.totals[column], max(value, 0))
	}
	a.totals[column] = max(a.totals[column], value)
}

// blameView notes that these instruments, if there are any, did not arrive whole.
func (m *mapper) blameView(instruments ...string) {
	if m.problem == nil && len(instruments) > 0 {
		m.problem = fmt.Errorf("otelsearch: a view renames, drops or strips the attributes of %s, which the daily stats need; "+
			"keep views off the scope %s", strings.Join(instruments, ", "), schema.Scope)
	}
}

func text(attrs *attribute.Set, key string) string {
	value, _ := attrs.Value(attribute.Key(key))
	return value.AsString()
}
