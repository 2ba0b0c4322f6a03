package exporter

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// This file holds how each kind of point is copied, and how two deltas add up.

type number interface{ int64 | float64 }

func mergeGauge[N number](held metricdata.Aggregation, d metricdata.Gauge[N]) metricdata.Aggregation {
	old, _ := held.(metricdata.Gauge[N])
	d.DataPoints = mergePoints(old.DataPoints, d.DataPoints, 0, ownPoint[N], nil)
	return d
}

func mergeSum[N number](held metricdata.Aggregation, d metricdata.Sum[N]) metricdata.Aggregation {
	old, _ := held.(metricdata.Sum[N])
	d.DataPoints = mergePoints(old.DataPoints, d.DataPoints, d.Temporality, ownPoint[N], func(p, older *metricdata.DataPoint[N]) {
		p.StartTime, p.Value = older.StartTime, p.Value+older.Value
		p.Exemplars = latest(older.Exemplars, p.Exemplars, 1)
	})
	return d
}

func ownPoint[N number](p *metricdata.DataPoint[N]) attribute.Distinct {
	p.Exemplars = cloneExemplars(p.Exemplars)
	return p.Attributes.Equivalent()
}

func mergeHistogram[N number](held metricdata.Aggregation, d metricdata.Histogram[N]) metricdata.Aggregation {
	own := func(p *metricdata.HistogramDataPoint[N]) attribute.Distinct {
		p.Bounds, p.BucketCounts, p.Exemplars = slices.Clone(p.Bounds), slices.Clone(p.BucketCounts), cloneExemplars(p.Exemplars)
		return p.Attributes.Equivalent()
	}
	old, _ := held.(metricdata.Histogram[N])
	d.DataPoints = mergePoints(old.DataPoints, d.DataPoints, d.Temporality, own, func(p, older *metricdata.HistogramDataPoint[N]) {
		p.StartTime, p.Count, p.Sum = older.StartTime, p.Count+older.Count, p.Sum+older.Sum
		p.Min, p.Max = extremes(p.Min, p.Max, older.Min, older.Max)
		p.Exemplars = latest(older.Exemplars, p.Exemplars, len(p.BucketCounts))
		for i := range min(len(p.BucketCounts), len(older.BucketCounts)) {
			p.BucketCounts[i] += older.BucketCounts[i]
		}
	})
	return d
}

// The SDK's defaults for an exponential histogram.
const (
	exponentialBuckets   = 160
	exponentialExemplars = 20
)

func mergeExponential[N number](held metricdata.Aggregation, d metricdata.ExponentialHistogram[N]) metricdata.Aggregation {
	own := func(p *metricdata.ExponentialHistogramDataPoint[N]) attribute.Distinct {
		p.PositiveBucket.Counts, p.NegativeBucket.Counts = slices.Clone(p.PositiveBucket.Counts), slices.Clone(p.NegativeBucket.Counts)
		p.Exemplars = cloneExemplars(p.Exemplars)
		return p.Attributes.Equivalent()
	}
	old, _ := held.(metricdata.ExponentialHistogram[N])
	d.DataPoints = mergePoints(old.DataPoints, d.DataPoints, d.Temporality, own, func(p, older *metricdata.ExponentialHistogramDataPoint[N]) {
		p.StartTime, p.Count, p.Sum, p.ZeroCount = older.StartTime, p.Count+older.Count, p.Sum+older.Sum, p.ZeroCount+older.ZeroCount
		p.Min, p.Max = extremes(p.Min, p.Max, older.Min, older.Max)
		p.Exemplars = latest(older.Exemplars, p.Exemplars, exponentialExemplars)

		positive := scaledPair{{p.PositiveBucket, p.Scale}, {older.PositiveBucket, older.Scale}}
		negative := scaledPair{{p.NegativeBucket, p.Scale}, {older.NegativeBucket, older.Scale}}
		p.Scale = min(p.Scale, older.Scale)
		for !positive.fits(p.Scale) || !negative.fits(p.Scale) {
			p.Scale--
		}
		p.PositiveBucket, p.NegativeBucket = positive.sum(p.Scale), negative.sum(p.Scale)
	})
	return d
}

// A scaledPair is two sets of exponential buckets, each at its own scale. One
// step down in scale joins neighbouring buckets.
type scaledPair [2]struct {
	metricdata.ExponentialBucket
	scale int32
}

// span returns the range of indexes that the pair covers at a scale.
func (pair scaledPair) span(scale int32) (first, end int64) {
	for _, b := range pair {
		if len(b.Counts) == 0 {
			continue
		}
		from, to := int64(b.Offset)>>(b.scale-scale), (int64(b.Offset)+int64(len(b.Counts))-1)>>(b.scale-scale)+1
		if first == end {
			first, end = from, to
		}
		first, end = min(first, from), max(end, to)
	}
	return first, end
}

func (pair scaledPair) fits(scale int32) bool {
	first, end := pair.span(scale)
	return end-first <= int64(max(exponentialBuckets, len(pair[0].Counts), len(pair[1].Counts)))
}

func (pair scaledPair) sum(scale int32) metricdata.ExponentialBucket {
	first, end := pair.span(scale)
	counts := make([]uint64, end-first)
	for _, b := range pair {
		for i, n := range b.Counts {
			counts[(int64(b.Offset)+int64(i))>>(b.scale-scale)-first] += n
		}
	}
	return metricdata.ExponentialBucket{Offset: int32(first), Counts: counts}
}

func extremes[N number](minA, maxA, minB, maxB metricdata.Extrema[N]) (least, most metricdata.Extrema[N]) {
	pick := func(a, b metricdata.Extrema[N], better func(x, y N) N) metricdata.Extrema[N] {
		x, okA := a.Value()
		y, okB := b.Value()
		if !okA || !okB {
			return metricdata.Extrema[N]{}
		}
		return metricdata.NewExtrema(better(x, y))
	}
	return pick(minA, minB, func(x, y N) N { return min(x, y) }), pick(maxA, maxB, func(x, y N) N { return max(x, y) })
}

// latest keeps at least n of the exemplars, and all of the newer ones.
func latest[N number](older, newer []metricdata.Exemplar[N], n int) []metricdata.Exemplar[N] {
	all := append(older, newer...) //nolint:gocritic // older is about to be dropped
	return all[max(len(all)-max(n, len(newer)), 0):]
}

func cloneExemplars[N number](exemplars []metricdata.Exemplar[N]) []metricdata.Exemplar[N] {
	exemplars = slices.Clone(exemplars)
	for i := range exemplars {
		e := &exemplars[i]
		e.FilteredAttributes, e.SpanID, e.TraceID = slices.Clone(e.FilteredAttributes), slices.Clone(e.SpanID), slices.Clone(e.TraceID)
	}
	return exemplars
}
