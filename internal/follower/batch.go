package follower

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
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
	layout store.Layout
	now    time.Time
	days   map[time.Time]map[store.Stream][]point // store.Layout gives a day one value, so it can be a key
}

// NewBatch returns an empty batch for points that arrived at now.
func (f *Follower) NewBatch(now time.Time) *Batch {
	return &Batch{layout: f.store.Layout, now: now, days: map[time.Time]map[store.Stream][]point{}}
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
	day := b.layout.Day(at)
	if _, known := b.days[day][id]; !known {
		if err := schema.CheckName(id.Engine); err != nil {
			return fmt.Errorf("%w: %s %w", ErrName, schema.EngineKey, err)
		}
		if err := schema.CheckName(id.Writer); err != nil {
			return fmt.Errorf("%w: %s %w", ErrName, schema.WriterKey, err)
		}
	}
	p := point{milliOf(start), milliOf(at), first, make([]int64, len(values))}
	for i, v := range values {
		p.values[i] = min(v, schema.MaxValue)
	}
	b.put(day, id, p)
	return nil
}

func (b *Batch) put(day time.Time, id store.Stream, points ...point) {
	if b.days[day] == nil {
		b.days[day] = map[store.Stream][]point{}
	}
	b.days[day][id] = append(b.days[day][id], points...)
}

// postpone moves points that came too late for their day to the next.
func (b *Batch) postpone(j *job) { b.put(b.layout.NextDay(j.Day), j.Stream, j.points...) }

// Empty reports whether the batch holds no point.
func (b *Batch) Empty() bool { return len(b.days) == 0 }

// takeEarliestDay removes that day's points, and returns a job for each stream.
func (b *Batch) takeEarliestDay() (jobs []*job) {
	day := slices.MinFunc(slices.Collect(maps.Keys(b.days)), time.Time.Compare)
	for id, points := range b.days[day] {
		// At equal times the required counters come first, since base.holdsEarlierDays
		// needs them for the other series.
		slices.SortFunc(points, func(x, y point) int { return cmp.Or(cmp.Compare(x.at, y.at), cmp.Compare(x.first, y.first)) })
		jobs = append(jobs, &job{StreamDay: store.StreamDay{Stream: id, Day: day}, points: points})
	}
	delete(b.days, day)
	return jobs
}

func (j *job) earliestStart() milli {
	return slices.MinFunc(j.points, func(x, y point) int { return cmp.Compare(x.start, y.start) }).start
}

// byMinute yields the points of each minute, counted from the day's start. Late
// points of the day before belong to the first.
func (j *job) byMinute() iter.Seq2[int, []point] {
	minuteOf := func(p point) int { return int(max(time.UnixMilli(int64(p.at)).Sub(j.Day), 0) / time.Minute) }
	return func(yield func(int, []point) bool) {
		for rest := j.points; len(rest) > 0; {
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
