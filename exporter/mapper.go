package exporter

import (
	"fmt"
	"math/bits"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// A mapper assembles each engine's lifetime totals from metric data. It
// releases them only once a collection has shown every counter, so that a view,
// a cardinality limit or a split collection never yields half a hash.
type mapper struct {
	writers   map[string]map[string]*assembly // by writer id, then engine
	newWriter func(id string)

	// problem is why some calls are not stored. It lasts, as views and limits do.
	problem error
}

type assembly struct {
	totals schema.Row
	seen   uint32 // a bit for each counter column, since the last release
	whole  bool   // there has been a release
}

const allSeen = 1<<schema.NumCounts - 1

func newMapper(newWriter func(id string)) mapper {
	return mapper{writers: map[string]map[string]*assembly{}, newWriter: newWriter}
}

// add returns the totals that rm completes. They are valid until the next call.
func (m *mapper) add(rm *metricdata.ResourceMetrics) map[store.Stream]*schema.Row {
	complete := map[store.Stream]*schema.Row{}
	for _, sm := range rm.ScopeMetrics {
		value, ok := sm.Scope.Attributes.Value(schema.WriterKey)
		if sm.Scope.Name != schema.Scope || !ok {
			continue
		}
		id := value.AsString()
		engines := m.writers[id]
		if engines == nil {
			engines = map[string]*assembly{}
			m.writers[id] = engines
			m.newWriter(id)
		}
		for _, metric := range sm.Metrics {
			m.addMetric(engines, metric)
		}
		for name, a := range engines {
			if a.seen == allSeen {
				a.seen, a.whole = 0, true
				complete[store.Stream{Writer: id, Engine: name}] = &a.totals
			}
		}
	}
	return complete
}

func (m *mapper) addMetric(engines map[string]*assembly, metric metricdata.Metrics) {
	switch data := metric.Data.(type) {
	case metricdata.Sum[int64]:
		counter := schema.FindCounter(metric.Name)
		if counter == nil {
			return
		}
		for _, p := range data.DataPoints {
			column, ok := counter.Column(text(&p.Attributes, counter.Key))
			a := m.engine(engines, metric.Name, &p.Attributes)
			if a == nil || !ok {
				continue
			}
			if a.seen&(1<<column) != 0 { // the next collection has begun
				m.abandon(a)
			}
			a.seen |= 1 << column
			a.set(data.Temporality, column, p.Value)
		}
	case metricdata.Histogram[float64]:
		for _, p := range data.DataPoints {
			m.addLatency(engines, metric.Name, data.Temporality, &p.Attributes, schema.ExplicitBuckets(p.Bounds, p.BucketCounts))
		}
	case metricdata.ExponentialHistogram[float64]:
		for _, p := range data.DataPoints {
			buckets := schema.ExponentialBuckets(p.Scale, p.PositiveBucket.Offset, p.ZeroCount, p.PositiveBucket.Counts)
			m.addLatency(engines, metric.Name, data.Temporality, &p.Attributes, buckets)
		}
	}
}

func (m *mapper) addLatency(engines map[string]*assembly, metric string, t metricdata.Temporality, attrs *attribute.Set, buckets schema.Buckets) {
	if metric != schema.Duration {
		return
	}
	status, ok := schema.ParseStatus(text(attrs, schema.StatusKey))
	if a := m.engine(engines, metric, attrs); a != nil && ok {
		for i, n := range buckets {
			a.set(t, schema.FirstBucket(status)+schema.Column(i), n)
		}
	}
}

// engine returns the assembly that a point belongs to, or nil.
func (m *mapper) engine(engines map[string]*assembly, metric string, attrs *attribute.Set) *assembly {
	name := text(attrs, schema.EngineKey)
	a := engines[name]
	switch {
	case a != nil:
	case attrs.HasValue(schema.OverflowKey):
		m.problem = errOverflow
	case schema.CheckName(name) != nil:
		m.fail(metric)
	default:
		a = &assembly{}
		engines[name] = a
	}
	return a
}

var errOverflow = fmt.Errorf("otelsearch: the reader's cardinality limit cut off some engines, whose calls are not stored; "+
	"use exporter.NewReader, or raise the limit to %d series for each engine", schema.NumStatuses)

func (a *assembly) set(t metricdata.Temporality, column schema.Column, value int64) {
	if t == metricdata.DeltaTemporality {
		value = schema.Add(a.totals[column], max(value, 0))
	}
	a.totals[column] = max(a.totals[column], value)
}

// finish ends a collection.
func (m *mapper) finish() {
	for _, engines := range m.writers {
		if len(engines) == 0 {
			m.abandon(&assembly{})
		}
		for _, a := range engines {
			if a.seen != 0 || !a.whole {
				m.abandon(a)
			}
		}
	}
}

// abandon gives up on an engine's incomplete collection.
func (m *mapper) abandon(a *assembly) {
	if m.problem == nil {
		var missing []string
		for _, c := range schema.Counters {
			if bits.OnesCount32(a.seen>>c.First&(1<<c.Width()-1)) < int(c.Width()) {
				missing = append(missing, c.Name)
			}
		}
		m.fail(strings.Join(missing, ", "))
	}
	a.seen = 0
}

func (m *mapper) fail(instruments string) {
	if m.problem == nil {
		m.problem = fmt.Errorf("otelsearch: a view renames, drops or strips the attributes of %s, which the daily stats need; "+
			"keep views off the scope %s", instruments, schema.Scope)
	}
}

func text(attrs *attribute.Set, key string) string {
	value, _ := attrs.Value(attribute.Key(key))
	return value.AsString()
}
