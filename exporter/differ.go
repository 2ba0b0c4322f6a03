package exporter

import (
	"maps"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

type number interface{ int64 | float64 }

// A differ turns the cumulative sums of observable counters into deltas. The SDK's
// own deltas will not do: they are lost with a collection that a stock reader
// discards, and repeat the whole total after one that observed nothing.
type differ struct {
	ints   lastPoints[int64]
	floats lastPoints[float64]
}

type lastPoints[N number] map[series]lastPoint[N]

type series struct {
	scope      instrumentation.Scope
	name, unit string
	attributes attribute.Distinct
}

type lastPoint[N number] struct {
	value N
	at    time.Time
}

// forgetAfter bounds the memory that series which have ended can take.
const forgetAfter = 25 * time.Hour

func newDiffer() *differ { return &differ{lastPoints[int64]{}, lastPoints[float64]{}} }

// toDeltas changes scopes in place.
func (d *differ) toDeltas(scopes []metricdata.ScopeMetrics) {
	for _, sm := range scopes {
		for i, m := range sm.Metrics {
			id := series{scope: sm.Scope, name: m.Name, unit: m.Unit}
			switch sum := m.Data.(type) {
			case metricdata.Sum[int64]:
				sm.Metrics[i].Data = d.ints.toDelta(id, sum)
			case metricdata.Sum[float64]:
				sm.Metrics[i].Data = d.floats.toDelta(id, sum)
			}
		}
	}
	d.ints.forget()
	d.floats.forget()
}

func (last lastPoints[N]) toDelta(id series, sum metricdata.Sum[N]) metricdata.Sum[N] {
	if !sum.IsMonotonic || sum.Temporality != metricdata.CumulativeTemporality {
		return sum
	}
	sum.Temporality = metricdata.DeltaTemporality
	for i := range sum.DataPoints {
		p := &sum.DataPoints[i]
		id.attributes = p.Attributes.Equivalent()
		before, seen := last[id]
		last[id] = lastPoint[N]{p.Value, p.Time}
		if seen {
			p.Value, p.StartTime = p.Value-before.value, before.at
		}
	}
	return sum
}

func (last lastPoints[N]) forget() {
	maps.DeleteFunc(last, func(_ series, p lastPoint[N]) bool { return time.Since(p.at) > forgetAfter })
}
