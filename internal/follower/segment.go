package follower

import (
	"cmp"
	"slices"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// A segment is the part of a series between two counter resets. OTLP marks a reset
// with a new start time, after which the series counts from zero again.
type segment struct {
	start, end milli   // end is the time of the latest point
	values     []int64 // the highest so far
}

// A series is the latest segments of one counter or histogram, earliest first.
type series []segment

// keptSegments trades a base's size for how many resets may overtake a point.
const keptSegments = 3

// find returns the segment that holds p, or nil if p shows a reset.
func (segments series) find(p point) *segment {
	if i := slices.IndexFunc(segments, func(s segment) bool { return s.start == p.start }); i >= 0 {
		return &segments[i]
	}
	for i, s := range slices.Backward(segments) {
		if s.fitsDespiteStart(p) {
			return &segments[i]
		}
	}
	return nil
}

// overlaps reports whether s and p's own segment cover a common time. After a
// true reset they do not.
func (s *segment) overlaps(p point) bool { return p.start < s.end && s.start < p.at }

// fitsDespiteStart reports whether p belongs to s although its start time differs.
// Some senders work the start time out anew for each export, or give the point's
// own time. Taking each such point for a reset would count all its calls again.
func (s *segment) fitsDespiteStart(p point) bool {
	if !s.overlaps(p) && p.start != p.at {
		return false
	}
	for i, value := range p.values {
		if value != s.values[i] && cmp.Compare(value, s.values[i]) != cmp.Compare(p.at, s.end) {
			return false // within a segment, values grow with time
		}
	}
	return true
}

// contradicts reports whether p and the series cannot both come from one process
// that keeps to OTLP: the total falls as time goes on, or two segments overlap.
// Times that differ by only a millisecond may be equal but for rounding.
func (segments series) contradicts(p point) bool {
	apart := func(a, b milli) bool { return max(a-b, b-a) > 1 }
	return slices.ContainsFunc(segments, func(s segment) bool {
		if apart(s.start, p.start) {
			return s.overlaps(p) && apart(p.start, s.end) && apart(s.start, p.at) && p.start != p.at
		}
		return apart(p.at, s.end) && cmp.Compare(s.growthTo(p), 0) == cmp.Compare(s.end, p.at)
	})
}

// growthTo returns how far the sum of p's values is above that of s.
func (s *segment) growthTo(p point) (sum int64) {
	for i, value := range p.values {
		sum += value - s.values[i]
	}
	return sum
}

// advance takes p into s, and returns how much each value has grown.
//
// Together the values grow by no more than their sum does. An exponential histogram
// that changes its scale moves old calls to other buckets, and those are not new.
func (s *segment) advance(p point) (growth schema.Buckets) {
	s.end = max(s.end, p.at)
	left := s.growthTo(p)
	for i, value := range p.values {
		growth[i] = max(min(value-s.values[i], left), 0)
		s.values[i], left = s.values[i]+growth[i], left-growth[i]
	}
	return growth
}
