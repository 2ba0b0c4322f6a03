package collector

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/otelsearch/otelsearch/internal/follower"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// A mapper puts one request's points in a batch, and tallies those it refuses.
type mapper struct {
	batch    *follower.Batch
	refusals map[string]refusal // by the label in reasons

	service, writer, instrument string // of the points being read
}

func (m *mapper) addMetrics(md pmetric.Metrics) {
	for _, rm := range md.ResourceMetrics().All() {
		for _, sm := range rm.ScopeMetrics().All() {
			if sm.Scope().Name() != schema.Scope {
				continue
			}
			resource := rm.Resource().Attributes()
			m.service = text(resource, "service.name")
			// Not every language's API has scope attributes.
			m.writer = cmp.Or(text(sm.Scope().Attributes(), schema.WriterKey), text(resource, schema.WriterKey))
			for _, metric := range sm.Metrics().All() {
				m.addMetric(metric)
			}
		}
	}
}

func (m *mapper) addMetric(metric pmetric.Metric) {
	m.instrument = metric.Name()
	counter, isDuration := schema.FindCounter(m.instrument), m.instrument == schema.Duration
	switch kind := metric.Type(); {
	case counter != nil && kind == pmetric.MetricTypeSum:
		data := metric.Sum()
		misspelt := misspeltCalls(data.DataPoints(), counter)
		addEach(m, data.DataPoints().All(), data.AggregationTemporality(), checkUnit(metric, counter.Unit),
			func(p pmetric.NumberDataPoint) error { return m.addCount(p, counter, misspelt) })
	case isDuration && kind == pmetric.MetricTypeHistogram:
		data := metric.Histogram()
		addEach(m, data.DataPoints().All(), data.AggregationTemporality(), checkUnit(metric, "s"), m.addExplicit)
	case isDuration && kind == pmetric.MetricTypeExponentialHistogram:
		data := metric.ExponentialHistogram()
		addEach(m, data.DataPoints().All(), data.AggregationTemporality(), checkUnit(metric, "s"), m.addExponential)
	case counter != nil || isDuration:
		m.refuse(countPoints(metric), fmt.Errorf("%w: it cannot be a %v", errShape, kind))
	}
}

// A dataPoint is what the kinds of point have in common.
type dataPoint interface {
	Attributes() pcommon.Map
	StartTimestamp() pcommon.Timestamp
	Timestamp() pcommon.Timestamp
	Flags() pmetric.DataPointFlags
}

// addEach adds a metric's points, or refuses each for the first of its faults.
func addEach[P dataPoint](m *mapper, points iter.Seq2[int, P], t pmetric.AggregationTemporality, badUnit error, add func(P) error) {
	for _, p := range points {
		switch _, overflow := p.Attributes().Get(schema.OverflowKey); {
		case t != pmetric.AggregationTemporalityCumulative:
			m.refuse(1, errDelta)
		case m.writer == "":
			m.refuse(1, errNoWriter)
		case badUnit != nil:
			m.refuse(1, badUnit)
		case p.Flags().NoRecordedValue(): // marks the end of a series
		case overflow:
			m.refuse(1, errOverflow)
		default:
			m.refuse(1, add(p))
		}
	}
}

// misspeltCalls returns each engine's calls of unknown status. Their time and
// results are in the other counters, so the calls must count too. They are added to
// the errors, as the Go library does with a status that does not exist.
func misspeltCalls(points pmetric.NumberDataPointSlice, counter *schema.Counter) map[string]int64 {
	if counter.Key != schema.StatusKey {
		return nil
	}
	calls := map[string]int64{}
	for _, p := range points.All() {
		_, known := schema.ParseStatus(text(p.Attributes(), schema.StatusKey))
		if n, err := countOf(p); !known && err == nil {
			name := text(p.Attributes(), schema.EngineKey)
			calls[name] = schema.Add(calls[name], n)
		}
	}
	return calls
}

func (m *mapper) addCount(p pmetric.NumberDataPoint, counter *schema.Counter, misspelt map[string]int64) error {
	label := text(p.Attributes(), counter.Key)
	column, known := counter.Column(label)
	n, err := countOf(p)
	switch {
	case !known && misspelt != nil:
		return fmt.Errorf("%w; such calls count as errors", errAttribute(counter.Key, label))
	case !known:
		return errAttribute(counter.Key, label)
	case err != nil:
		return err
	case column == schema.Error:
		n = schema.Add(n, misspelt[text(p.Attributes(), schema.EngineKey)])
	}
	return addPoint(m, p, column, n)
}

func countOf(p pmetric.NumberDataPoint) (int64, error) {
	switch double := p.DoubleValue(); {
	case p.ValueType() == pmetric.NumberDataPointValueTypeEmpty:
		return 0, fmt.Errorf("%w: the point has none", follower.ErrValue)
	case p.IntValue() < 0:
		return 0, fmt.Errorf("%w: %d is negative", follower.ErrValue, p.IntValue())
	case double >= 0 && double < math.MaxInt64:
		return p.IntValue() + int64(double), nil // the one that is not set is zero
	default:
		return 0, fmt.Errorf("%w: %v is not a count", follower.ErrValue, double)
	}
}

func (m *mapper) addExplicit(p pmetric.HistogramDataPoint) error {
	bounds, counts := p.ExplicitBounds().AsRaw(), p.BucketCounts().AsRaw()
	if len(counts) > 0 && len(counts) != len(bounds)+1 {
		return fmt.Errorf("%w: %d bucket counts for %d bounds", follower.ErrValue, len(counts), len(bounds))
	}
	if err := schema.CheckBounds(bounds); err != nil {
		return err
	}
	if err := schema.CheckMean(bounds, counts, p.Sum()); err != nil && p.HasSum() {
		return err
	}
	return addLatency(m, p, schema.ExplicitBuckets(bounds, counts))
}

func (m *mapper) addExponential(p pmetric.ExponentialHistogramDataPoint) error {
	if err := schema.CheckScale(p.Scale()); err != nil {
		return err
	}
	return addLatency(m, p, schema.ExponentialBuckets(p.Scale(), p.Positive().Offset(), p.ZeroCount(), p.Positive().BucketCounts().AsRaw()))
}

func addLatency[P dataPoint](m *mapper, p P, buckets schema.Buckets) error {
	label := text(p.Attributes(), schema.StatusKey)
	status, ok := schema.ParseStatus(label)
	if !ok {
		return errAttribute(schema.StatusKey, label)
	}
	return addPoint(m, p, schema.FirstBucket(status), buckets[:]...)
}

func addPoint[P dataPoint](m *mapper, p P, first schema.Column, values ...int64) error {
	id := store.Stream{Writer: m.writer, Engine: text(p.Attributes(), schema.EngineKey)}
	return m.batch.Add(id, p.StartTimestamp().AsTime(), p.Timestamp().AsTime(), first, values...)
}

// checkUnit guards against a wrong scale. A unit in braces is an annotation, and has no scale.
func checkUnit(metric pmetric.Metric, want string) error {
	if unit := metric.Unit(); unit != "" && unit != want && !strings.HasPrefix(want, "{") {
		return fmt.Errorf("%w: its unit must be %s, not %.32q", errShape, want, unit)
	}
	return nil
}

func errAttribute(key, value string) error {
	return fmt.Errorf("%w: its attribute %s cannot be %.32q", errShape, key, value)
}

// countPoints counts the points of a metric of any kind.
func countPoints(metric pmetric.Metric) int {
	md := pmetric.NewMetrics()
	metric.CopyTo(md.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics().AppendEmpty())
	return md.DataPointCount()
}

// text returns a string attribute, or "".
func text(attrs pcommon.Map, key string) string {
	if value, ok := attrs.Get(key); ok {
		return value.Str()
	}
	return ""
}
