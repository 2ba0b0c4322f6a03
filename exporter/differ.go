package exporter

import (
	"maps"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// A differ turns the cumulative sums of observable counters into deltas. The SDK's
// own deltas will not do: they are lost with a collection that a stock reader
// discards, and repeat the whole total after one that observed nothing.
type differ[N int64 | float64] map[series]metricdata.DataPoint[N] // the last point of each

type series struct {
	scope      instrumentation.Scope
	name, unit string
	attributes attribute.Distinct
}

// forgetAfter bounds the memory that series which have ended can take.
const forgetAfter = 25 * time.Hour

// toDeltas changes the sums of N in place.
func (d differ[N]) toDeltas(scopes []metricdata.ScopeMetrics) {
	for _, sm := range scopes {
		for i, m := range sm.Metrics {
			sum, ok := m.Data.(metricdata.Sum[N])
			if !ok || !sum.IsMonotonic || sum.Temporality != metricdata.CumulativeTemporality {
				continue
			}
			for n, p := range sum.DataPoints {
				id := series{sm.Scope, m.Name, m.Unit, p.Attributes.Equivalent()}
				if last, seen := d[id]; seen {
					sum.DataPoints[n].Value, sum.DataPoints[n].StartTime = p.Value-last.Value, last.Time
				}
				d[id] = metricdata.DataPoint[N]{Value: p.Value, Time: p.Time}
			}
			sum.Temporality = metricdata.DeltaTemporality
			sm.Metrics[i].Data = sum
		}
	}
	maps.DeleteFunc(d, func(_ series, last metricdata.DataPoint[N]) bool { return time.Since(last.Time) > forgetAfter })
}
