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

// A mapper assembles each engine's lifetime totals from metric data. It releases
// them only once a collection has shown every required counter, so that a view, a
// cardinality limit or a split collection never yields results without their
// calls. Its zero value is ready to use.
type mapper struct {
	engines  map[store.Stream]*assembly
	released map[store.Stream]*schema.Row

	// problem is why some calls are not stored. It lasts, as views and limits do.
	problem error
	coarse  sync.Once // tells of a histogram that is left out
}

// An assembly is one engine's totals, as far as their points have arrived.
type assembly struct {
	id     store.Stream
	totals schema.Row
	seen   uint64 // a bit for each counter column of the collection under way
	whole  bool   // the last collection showed them all

	// timed has the statuses whose histogram has arrived. A new engine's histogram
	// can be one collection ahead, so only a second one proves that counters are missing.
	timed [schema.NumStatuses]bool
}

var errOverflow = fmt.Errorf("otelsearch: the reader's cardinality limit cut off some engines, whose calls are not stored; "+
	"use exporter.NewReader, or raise the limit to %d series for each engine", schema.MaxWidth())

// add takes one writer's metrics, and returns the totals that they complete.
// Those are valid until the next call.
func (m *mapper) add(writerID string, metrics []metricdata.Metrics) map[store.Stream]*schema.Row {
	if m.engines == nil {
		m.engines = map[store.Stream]*assembly{}
	}
	m.released = map[store.Stream]*schema.Row{}
	for _, metric := range metrics {
		switch data := metric.Data.(type) {
		case metricdata.Sum[int64]:
			counter := schema.FindCounter(metric.Name)
			for i := 0; counter != nil && i < len(data.DataPoints); i++ {
				m.addCount(writerID, counter, data.Temporality, &data.DataPoints[i])
			}
		case metricdata.Gauge[int64]: // observed with the counters, and exported after them
			for _, p := range data.DataPoints {
				if a := m.assembly(writerID, &p.Attributes); a != nil && !a.whole {
					m.abandon(a)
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
	return m.released
}

func (m *mapper) addCount(writerID string, counter *schema.Counter, t metricdata.Temporality, p *metricdata.DataPoint[int64]) {
	column, ok := counter.Column(text(&p.Attributes, counter.Key))
	a := m.assembly(writerID, &p.Attributes)
	if a == nil || !ok {
		if p.Attributes.HasValue(schema.OverflowKey) {
			m.problem = errOverflow
		}
		if !counter.Optional() {
			m.blameView(counter.Name)
		}
		return
	}
	if !counter.Optional() {
		if a.seen&(1<<column) != 0 { // the next collection has begun
			m.abandon(a)
		}
		a.seen |= 1 << column
		if a.whole = a.seen == schema.AllCounters; a.whole {
			a.seen = 0
		}
	}
	a.set(t, column, p.Value)
	m.release(a)
}

// release passes an engine's totals on, unless some required counter is missing.
func (m *mapper) release(a *assembly) {
	if a.whole {
		m.released[a.id] = &a.totals
	}
}

func (m *mapper) addLatency(writerID, metric string, t metricdata.Temporality, attrs *attribute.Set,
	buckets schema.Buckets, tooCoarse error,
) {
	status, ok := schema.ParseStatus(text(attrs, schema.StatusKey))
	a := m.assembly(writerID, attrs)
	if metric != schema.Duration || a == nil || !ok {
		return
	}
	if tooCoarse != nil {
		m.coarse.Do(func() { otel.Handle(fmt.Errorf("otelsearch: a view on %s: %w", schema.Duration, tooCoarse)) })
		buckets = schema.Buckets{}
	}
	for i, n := range buckets {
		a.set(t, schema.FirstBucket(status)+schema.Column(i), n)
	}
	m.release(a)
	if !a.whole && a.timed[status] {
		m.abandon(a)
	}
	a.timed[status] = true
}

// assembly returns the assembly of a point's engine, or nil if the point names none.
func (m *mapper) assembly(writerID string, attrs *attribute.Set) *assembly {
	id := store.Stream{Writer: writerID, Engine: text(attrs, schema.EngineKey)}
	a := m.engines[id]
	if a == nil && id.Engine != "" {
		a = &assembly{id: id}
		m.engines[id] = a
	}
	return a
}

func (a *assembly) set(t metricdata.Temporality, column schema.Column, value int64) {
	if t == metricdata.DeltaTemporality {
		value = schema.Add(a.totals[column], max(value, 0))
	}
	a.totals[column] = max(a.totals[column], value)
}

// abandon gives up on an engine's incomplete collection.
func (m *mapper) abandon(a *assembly) {
	m.blameView(schema.MissingCounters(a.seen)...)
	a.seen = 0
}

func (m *mapper) blameView(instruments ...string) {
	if m.problem == nil {
		m.problem = fmt.Errorf("otelsearch: a view renames, drops or strips the attributes of %s, which the daily stats need; "+
			"keep views off the scope %s", strings.Join(instruments, ", "), schema.Scope)
	}
}

func text(attrs *attribute.Set, key string) string {
	value, _ := attrs.Value(attribute.Key(key))
	return value.AsString()
}
