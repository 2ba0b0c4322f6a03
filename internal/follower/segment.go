package follower

import (
	"cmp"
	"iter"
	"slices"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// A segment is the part of a series between two resets. OTLP marks a reset with
// a new start time, after which the series counts from zero again.
type segment struct {
	first      schema.Column // of the series
	start, end milli         // end is the time of the latest point
	values     []int64       // the highest so far
}

// keptSegments is how many of a series' latest segments a base remembers. It
// trades the base's size for how many resets may overtake a point.
const keptSegments = 3

// segmentsOf returns a series' segments, earliest first.
func (b *base) segmentsOf(first schema.Column) []segment {
	from, _ := slices.BinarySearchFunc(b.segments, first, func(s segment, c schema.Column) int { return cmp.Compare(s.first, c) })
	to := from
	for to < len(b.segments) && b.segments[to].first == first {
		to++
	}
	return b.segments[from:to]
}

// findSegment returns the segment of a series that holds p, or nil if p shows a reset.
func findSegment(series []segment, p point) *segment {
	for i := range series {
		if series[i].start == p.start {
			return &series[i]
		}
	}
	for i := range slices.Backward(series) {
		if series[i].fitsDespiteStart(p) {
			return &series[i]
		}
	}
	return nil
}

// fitsDespiteStart reports whether p belongs to s although its start time
// differs. Some senders work the start time out anew for each export, or give
// the point's own time when they know none. Taking each such point for a reset
// would count all its calls again. After a true reset, a series starts no
// earlier than its last point before.
func (s *segment) fitsDespiteStart(p point) bool {
	if overlaps := p.start < s.end && s.start < p.at; !overlaps && p.start != p.at {
		return false
	}
	for i, value := range p.values {
		if value != s.values[i] && cmp.Compare(value, s.values[i]) != cmp.Compare(p.at, s.end) {
			return false // within a segment, values grow with time
		}
	}
	return true
}

// advance takes p into s, and yields each column that grows, and by how much.
//
// The columns grow by no more than their sum does. An exponential histogram
// that changes its scale moves old calls to other buckets, and those are not new.
func (s *segment) advance(p point) iter.Seq2[schema.Column, int64] {
	return func(yield func(schema.Column, int64) bool) {
		s.end = max(s.end, p.at)
		var left int64
		for i, value := range p.values {
			left += value - s.values[i]
		}
		for i, value := range p.values {
			if growth := min(value-s.values[i], left); growth > 0 {
				s.values[i], left = s.values[i]+growth, left-growth
				if !yield(p.first+schema.Column(i), growth) {
					return
				}
			}
		}
	}
}

// startSegment adds a segment for p, which is yet to take p's values.
func (b *base) startSegment(p point) *segment {
	s := segment{first: p.first, start: p.start, end: p.at, values: make([]int64, len(p.values))}
	series := b.segmentsOf(p.first)
	if len(series) == 0 {
		copy(s.values, b.lifetime[p.first:]) // zero, unless the base was stored without segments
		b.seen.add(p.first)
		if p.first < schema.NumCounts {
			b.firstExport = max(b.firstExport, p.at)
		}
	}
	if len(series) == keptSegments {
		oldest, _ := slices.BinarySearchFunc(b.segments, series[0], compareSegments)
		b.segments = slices.Delete(b.segments, oldest, oldest+1)
	}
	i, _ := slices.BinarySearchFunc(b.segments, s, compareSegments)
	b.segments = slices.Insert(b.segments, i, s)
	return &b.segments[i]
}

func compareSegments(x, y segment) int {
	return cmp.Or(cmp.Compare(x.first, y.first), cmp.Compare(x.start, y.start))
}
