package follower

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// How far a point's time may be from now. A ledger must outlive the oldest
// point by a day, or that point's base would be lost.
const (
	maxAge  = store.LedgerTTL / 2
	maxSkew = time.Hour
)

// A start time in the wrong unit falls in 1970. Its series would pass for an old
// one, and so lose the calls in its first point.
var minStart = time.Date(1971, time.January, 1, 0, 0, 0, 0, time.UTC)

// Reasons for which [Batch.Add] refuses a point.
var (
	ErrName  = errors.New("bad name")
	ErrTime  = errors.New("bad timestamp")
	ErrValue = errors.New("bad value")
)

// A Batch gathers cumulative points in any order, for one [Follower.Write].
type Batch struct {
	layout  store.Layout
	now     time.Time
	samples []*sample
	index   map[streamDay]*sample
	values  []int64 // room for points' values, so that they share allocations

	day, nextDay time.Time // around the latest point, as most points share a day
}

// A streamDay is a store.StreamDay that is fit to be a map key.
type streamDay struct {
	store.Stream
	day int64
}

// A sample is what a batch holds of one stream and day.
type sample struct {
	store.StreamDay
	at     time.Time // of the latest point
	began  int64     // the earliest start of a series
	points []point
}

// A point is the lifetime totals of one series.
type point struct {
	began  int64 // in Unix seconds
	first  schema.Column
	values []int64
}

// Add takes one point: the lifetime totals, as of at, of a series that began at
// start. That is one value for a counter's column, or a status's buckets from
// [schema.FirstBucket].
func (b *Batch) Add(id store.Stream, start, at time.Time, first schema.Column, values ...int64) error {
	switch age := b.now.Sub(at); {
	case age > maxAge || age < -maxSkew:
		return fmt.Errorf("%w: %s is more than %v ago or %v ahead", ErrTime, at.UTC().Format(time.RFC3339), maxAge, maxSkew)
	case start.Before(minStart) || start.Sub(at) > maxSkew:
		return fmt.Errorf("%w: the start time is missing, not in nanoseconds, or after the point's time", ErrTime)
	case slices.Min(values) < 0:
		return fmt.Errorf("%w: %d is negative", ErrValue, slices.Min(values))
	}
	if at.Before(b.day) || !at.Before(b.nextDay) {
		b.day, b.nextDay = b.layout.Day(at), b.layout.NextDay(at)
	}

	key := streamDay{id, b.day.Unix()}
	s := b.index[key]
	if s == nil {
		if err := schema.CheckName(id.Engine); err != nil {
			return fmt.Errorf("%w: %s %w", ErrName, schema.EngineKey, err)
		}
		if err := schema.CheckName(id.Writer); err != nil {
			return fmt.Errorf("%w: %s %w", ErrName, schema.WriterKey, err)
		}
		s = &sample{StreamDay: store.StreamDay{Stream: id, Day: b.day}, began: start.Unix(), points: make([]point, 0, numSeries)}
		b.index[key], b.samples = s, append(b.samples, s)
	}
	if at.After(s.at) {
		s.at = at
	}
	s.began = min(s.began, start.Unix())
	s.points = append(s.points, point{start.Unix(), first, b.keep(values)})
	return nil
}

func (b *Batch) keep(values []int64) []int64 {
	if len(values) > cap(b.values)-len(b.values) {
		b.values = make([]int64, 0, 1024)
	}
	b.values = append(b.values, values...)
	return b.values[len(b.values)-len(values):]
}

// Empty reports whether the batch has taken no point.
func (b *Batch) Empty() bool { return len(b.samples) == 0 }
