// Package record keeps each engine's lifetime totals in memory and publishes
// them through a meter provider.
package record

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// A Record is one engine's totals. It is safe for concurrent use.
type Record struct {
	// What a call touches comes first, and inline: with thousands of engines, each
	// pointer followed is a cache miss.
	mu       sync.Mutex
	totals   totals
	duration metric.Float64Histogram

	// Attribute sets are built once: that is most of what an OTel measurement costs.
	byStatus [schema.NumStatuses][1]metric.RecordOption
	byColumn [len(schema.Row{})][]metric.ObserveOption
	byName   []metric.ObserveOption

	name     string
	registry *registry // held so that it lives as long as its records

	Complaints Throttle // paces reports of this engine's bad outcomes
}

type totals struct {
	counts schema.Row
	state  int64
}

// noState stands for a gauge with nothing to show, and for the statuses that
// say nothing of the engine.
const noState = -1

var states = [schema.NumStatuses]int64{
	engine.StatusOK:          0,
	engine.StatusRateLimited: 1,
	engine.StatusTimeout:     1,
	engine.StatusBlocked:     2,
	engine.StatusError:       2,
	engine.StatusCanceled:    noState,
	engine.StatusShed:        noState,
}

// A Call is one finished call, with every value in range.
type Call struct {
	Status                   engine.Status
	Reason                   engine.Reason
	Empty, Partial, OffTopic bool
	Results                  int64
	Score                    int64 // in thousandths
	Latency                  time.Duration
}

// ErrorTypeKey is OTel's attribute for the class of a failure.
const ErrorTypeKey = "error.type"

// AppendStatus adds what a measurement or a span says of a status.
func AppendStatus(attrs []attribute.KeyValue, s engine.Status) []attribute.KeyValue {
	attrs = append(attrs, attribute.String(schema.StatusKey, s.String()))
	if s != engine.StatusOK {
		attrs = append(attrs, attribute.String(ErrorTypeKey, s.String()))
	}
	return attrs
}

func newRecord(reg *registry, name string) *Record {
	with := func(attrs ...attribute.KeyValue) metric.MeasurementOption {
		return metric.WithAttributeSet(attribute.NewSet(append(attrs, attribute.String(schema.EngineKey, name))...))
	}
	r := &Record{name: name, registry: reg, duration: reg.duration, byName: []metric.ObserveOption{with()}}
	r.totals.state = noState
	for s := range r.byStatus {
		r.byStatus[s][0] = with(AppendStatus(nil, engine.Status(s))...)
	}
	for _, c := range slices.Concat(schema.Counters[:], schema.OptionalCounters[:]) {
		r.byColumn[c.First] = r.byName
		for i, value := range c.Values {
			r.byColumn[c.First+schema.Column(i)] = []metric.ObserveOption{with(attribute.String(c.Key, value))}
		}
	}
	return r
}

// Add counts one call. A sampled span in ctx may become an exemplar.
func (r *Record) Add(ctx context.Context, c *Call) {
	score, sign := c.Score, schema.ScorePositive
	if score < 0 {
		score, sign = -score, schema.ScoreNegative
	}
	n := &r.totals.counts

	r.mu.Lock()
	n[c.Status]++
	n[schema.Results] = schema.Add(n[schema.Results], c.Results)
	n[schema.Micros] = schema.Add(n[schema.Micros], c.Latency.Microseconds())
	n[schema.Millis] = schema.Add(n[schema.Millis], c.Latency.Milliseconds())
	n[sign] = schema.Add(n[sign], score)
	if c.Reason != engine.ReasonNone {
		n[schema.ReasonColumn(c.Reason)]++
	}
	if c.Empty {
		n[schema.Empty]++
	}
	if c.Partial {
		n[schema.Partial]++
	}
	if c.OffTopic {
		n[schema.OffTopic]++
	}
	if state := states[c.Status]; state != noState && state != r.totals.state { // a write would claim a third cache line
		r.totals.state = state
	}
	r.mu.Unlock()

	r.duration.Record(ctx, float64(c.Latency)/float64(time.Second), r.byStatus[c.Status][:]...)
}

// Refuse counts one call that never reached the engine.
func (r *Record) Refuse(cause engine.Cause) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.totals.counts[schema.RefusalColumn(cause)]++
}

// A Ranking is what a fan-out has learned about an engine. No value is negative.
type Ranking struct {
	Shown, Chosen    int64 // its share in hits, in millionths
	Compared, Agreed int64 // its top results, and those that a peer also returned
}

// AddRanking counts what one search, or one choice, taught.
func (r *Record) AddRanking(k Ranking) {
	n := &r.totals.counts
	r.mu.Lock()
	defer r.mu.Unlock()
	n[schema.Shown] = schema.Add(n[schema.Shown], k.Shown)
	n[schema.Chosen] = schema.Add(n[schema.Chosen], k.Chosen)
	n[schema.Compared] = schema.Add(n[schema.Compared], k.Compared)
	n[schema.Agreed] = schema.Add(n[schema.Agreed], k.Agreed)
}

// snapshot copies the totals at one instant, so a collection never splits a call.
func (r *Record) snapshot() totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.totals
}
