package follower

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// These bound how far a point's time may be from now. The ledger of the day before
// the oldest point must still exist, since the point's baseline comes from there.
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
	updates []*update
	index   map[store.StreamDay]*update
}

// NewBatch returns an empty batch for points that arrived at now.
func (f *Follower) NewBatch(now time.Time) *Batch {
	return &Batch{layout: f.store.Layout, now: now, index: map[store.StreamDay]*update{}}
}

// An update is what a batch holds of one stream and day.
type update struct {
	store.StreamDay
	points []point // by time, once the batch is being written
}

// A point is the totals of one series since its start.
type point struct {
	start, at milli
	first     schema.Column // the column of values[0], which identifies the series
	values    []int64
}

// A milli is a Unix time in milliseconds.
type milli int64

func milliOf(t time.Time) milli { return milli(t.UnixMilli()) }

// Add takes one point: the totals, as of at, of a series that began at start.
// That is one value for a counter's column, or a status's buckets from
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
	key := store.StreamDay{Stream: id, Day: b.layout.Day(at)} // Day gives one date one value, so == works
	u := b.index[key]
	if u == nil {
		if err := schema.CheckName(id.Engine); err != nil {
			return fmt.Errorf("%w: %s %w", ErrName, schema.EngineKey, err)
		}
		if err := schema.CheckName(id.Writer); err != nil {
			return fmt.Errorf("%w: %s %w", ErrName, schema.WriterKey, err)
		}
		u = &update{StreamDay: key}
		b.index[key], b.updates = u, append(b.updates, u)
	}
	p := point{milliOf(start), milliOf(at), first, make([]int64, len(values))}
	for i, v := range values {
		p.values[i] = min(v, schema.MaxValue)
	}
	u.points = append(u.points, p)
	return nil
}

// Empty reports whether the batch has taken no point.
func (b *Batch) Empty() bool { return len(b.updates) == 0 }

// sortPoints puts the points in order of time. At the same time, the required
// counters come first, since base.holdsEarlierDays needs them for the other series.
func (u *update) sortPoints() {
	slices.SortFunc(u.points, func(x, y point) int { return cmp.Or(cmp.Compare(x.at, y.at), cmp.Compare(x.first, y.first)) })
}

func (u *update) earliestStart() milli {
	return slices.MinFunc(u.points, func(x, y point) int { return cmp.Compare(x.start, y.start) }).start
}

// byMinute yields the points of each minute, counted from the day's start. Late
// points of the day before belong to the first.
func (u *update) byMinute() iter.Seq2[int, []point] {
	minuteOf := func(p point) int { return int(max(time.UnixMilli(int64(p.at)).Sub(u.Day), 0) / time.Minute) }
	return func(yield func(int, []point) bool) {
		for rest := u.points; len(rest) > 0; {
			n := 1
			// An export stays whole even if it straddles two minutes.
			for n < len(rest) && (minuteOf(rest[n]) == minuteOf(rest[n-1]) || rest[n].at-rest[0].at < sameExport) {
				n++
			}
			if !yield(minuteOf(rest[n-1]), rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}
