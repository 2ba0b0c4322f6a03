package exporter

import (
	"reflect"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// An outbox merges collections until they are forwarded: deltas add up, and
// anything else gives way to its newer value. It holds one point for each
// series however long it waits. It copies what it keeps, as readers reuse
// their buffers.
type outbox []metricdata.ScopeMetrics

func (o *outbox) add(scopes []metricdata.ScopeMetrics, keep func(metricdata.Aggregation) bool) {
	for _, sm := range scopes {
		for _, m := range sm.Metrics {
			if keep(m.Data) {
				held := o.find(sm, m)
				held.Data = merge(held.Data, m.Data)
			}
		}
	}
}

func (o *outbox) find(sm metricdata.ScopeMetrics, m metricdata.Metrics) *metricdata.Metrics {
	i := slices.IndexFunc(*o, func(held metricdata.ScopeMetrics) bool { return held.Scope == sm.Scope })
	if i < 0 {
		i, *o = len(*o), append(*o, metricdata.ScopeMetrics{Scope: sm.Scope})
	}
	metrics := &(*o)[i].Metrics
	j := slices.IndexFunc(*metrics, func(held metricdata.Metrics) bool {
		return held.Name == m.Name && held.Unit == m.Unit && held.Description == m.Description &&
			reflect.TypeOf(held.Data) == reflect.TypeOf(m.Data)
	})
	if j < 0 {
		j, *metrics = len(*metrics), append(*metrics, metricdata.Metrics{Name: m.Name, Unit: m.Unit, Description: m.Description})
	}
	return &(*metrics)[j]
}

// temporality returns ofGauges for data that does not state its own.
func temporality(data metricdata.Aggregation, ofGauges metricdata.Temporality) metricdata.Temporality {
	switch d := data.(type) {
	case metricdata.Sum[int64]:
		return d.Temporality
	case metricdata.Sum[float64]:
		return d.Temporality
	case metricdata.Histogram[int64]:
		return d.Temporality
	case metricdata.Histogram[float64]:
		return d.Temporality
	case metricdata.ExponentialHistogram[int64]:
		return d.Temporality
	case metricdata.ExponentialHistogram[float64]:
		return d.Temporality
	default:
		return ofGauges
	}
}

// merge folds data into held, which is nil or of the same type.
func merge(held, data metricdata.Aggregation) metricdata.Aggregation {
	switch d := data.(type) {
	case metricdata.Gauge[int64]:
		return mergeGauge(held, d)
	case metricdata.Gauge[float64]:
		return mergeGauge(held, d)
	case metricdata.Sum[int64]:
		return mergeSum(held, d)
	case metricdata.Sum[float64]:
		return mergeSum(held, d)
	case metricdata.Histogram[int64]:
		return mergeHistogram(held, d)
	case metricdata.Histogram[float64]:
		return mergeHistogram(held, d)
	case metricdata.ExponentialHistogram[int64]:
		return mergeExponential(held, d)
	case metricdata.ExponentialHistogram[float64]:
		return mergeExponential(held, d)
	case metricdata.Summary:
		old, _ := held.(metricdata.Summary)
		d.DataPoints = mergePoints(old.DataPoints, d.DataPoints, 0, func(p *metricdata.SummaryDataPoint) attribute.Distinct {
			p.QuantileValues = slices.Clone(p.QuantileValues)
			return p.Attributes.Equivalent()
		}, nil)
		return d
	default:
		return data
	}
}

// mergePoints folds points into held. own detaches a point from the reader's
// buffers and names its series; add adds an older delta to it.
func mergePoints[P any](held, points []P, t metricdata.Temporality, own func(*P) attribute.Distinct, add func(p, older *P)) []P {
	index := make(map[attribute.Distinct]int, len(held))
	for i := range held {
		index[own(&held[i])] = i
	}
	held = slices.Grow(held, max(len(points)-len(held), 0))
	for i := range points {
		held = append(held, points[i])
		last := len(held) - 1
		if older, ok := index[own(&held[last])]; ok {
			if t == metricdata.DeltaTemporality {
				add(&held[last], &held[older])
			}
			held[older], held = held[last], held[:last]
		}
	}
	return held
}
