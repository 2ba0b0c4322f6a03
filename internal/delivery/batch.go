package delivery

import (
	"errors"
	"fmt"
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

// Reasons for which [Batch.Add] refuses a point.
var (
	ErrName  = errors.New("bad name")
	ErrTime  = errors.New("bad timestamp")
	ErrValue = errors.New("bad value")
)

// A Batch gathers cumulative points in any order, for [Follower.Write].
type Batch struct {
	layout  store.Layout
	now     time.Time
	samples []*sample
	index   map[streamDay]*sample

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
	at    time.Time // of the latest point
	began int64     // the earliest start of a series, in Unix seconds
	cells []cell
}

type cell struct {
	column       schema.Column
	value, began int64
}

func (s *sample) key(day time.Time) streamDay { return streamDay{s.Stream, day.Unix()} }

// Add takes one point: the lifetime totals, as of at, of the consecutive columns
// from first, in a series that began at start. The batch keeps the stream's
// strings, but not values.
func (b *Batch) Add(id store.Stream, start, at time.Time, first schema.Column, values ...int64) error {
	switch age := b.now.Sub(at); {
	case age > maxAge || age < -maxSkew:
		return fmt.Errorf("%w: %s is more than %v ago or %v ahead", ErrTime, at.UTC().Format(time.RFC3339), maxAge, maxSkew)
	case start.Unix() <= 0 || start.Sub(at) > maxSkew:
		return fmt.Errorf("%w: the start time is missing, or after the point's time", ErrTime)
	}
	for _, v := range values {
		if v < 0 {
			return fmt.Errorf("%w: %d is negative", ErrValue, v)
		}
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
		s = &sample{StreamDay: store.StreamDay{Stream: id, Day: b.day}, began: start.Unix(), cells: make([]cell, 0, 64)}
		b.index[key], b.samples = s, append(b.samples, s)
	}
	if at.After(s.at) {
		s.at = at
	}
	s.began = min(s.began, start.Unix())
	for i, v := range values {
		s.cells = append(s.cells, cell{first + schema.Column(i), v, start.Unix()})
	}
	return nil
}
