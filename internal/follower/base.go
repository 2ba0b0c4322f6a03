package follower

import (
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// A base is all that Followers know of one day of a stream.
type base struct {
	lifetime schema.Row // the totals of every point so far, summed across resets
	baseline schema.Row // the part of lifetime that does not count on this day

	seen     seriesSet // on this day or an earlier one
	segments []segment // ordered by series, then by start

	// A series that began before this Unix time may have been counted on days of
	// which no record is left, so its first point goes into the baseline.
	countFrom int64
	// firstExport is the time of the first export that was heard.
	firstExport milli

	// If the day's ledger was lost, and no checkpoint said how much of the stream
	// it had counted, lostAt is the time of the next export. Each series' first
	// point from then on is presumed to be counted, and goes into presumed. Valkey
	// still adds as much of it as the other writers' marks cannot account for.
	lostAt   milli
	presumed schema.Row
}

// An effect is what adding a point did to a base. Effects combine as bits.
type effect uint8

const (
	changed effect = 1 << iota
	leftOut        // calls went into the baseline
	presumedCounted
	tooLate // the point is from before the segments that are kept
)

// uncertainty says, for a log, why the day may now be too low, if it may.
func (e effect) uncertainty() string {
	switch {
	case e&presumedCounted != 0:
		return "the ledger was lost, and no checkpoint says how many of the writer's calls it had counted"
	case e&leftOut != 0:
		return "the writer began before today, and nothing says how many of its calls earlier days have, so it counts from this export on"
	case e&tooLate != 0:
		return "a point came after its counter had been reset several times"
	default:
		return ""
	}
}

// dayTotals returns what the stream counts on this day. That is nothing until
// every required counter has been seen, so that a view or a cardinality limit
// never yields half a hash.
func (b *base) dayTotals() schema.Row {
	if !b.seen.hasRequired() {
		return schema.Row{}
	}
	return b.lifetime.Above(&b.baseline)
}

// checkpoint returns b in its stored form, as the base of a day.
func (b *base) checkpoint(day time.Time) store.Checkpoint {
	return store.Checkpoint{Day: day, Progress: b.progress(), Base: b.String()}
}

func (b *base) progress() (sum int64) {
	for _, total := range b.lifetime {
		sum = schema.Add(sum, total)
	}
	return sum
}

// startNextDay makes b the base that follows days with these marks.
func (b *base) startNextDay(marks []schema.Row) {
	for _, mark := range marks {
		for c, n := range mark {
			b.baseline[c] = schema.Add(b.baseline[c], n)
		}
	}
	b.lostAt, b.presumed = 0, schema.Row{}
}

// add takes one point into the base of a day. Adding it again changes nothing.
func (b *base) add(p point, day time.Time) (e effect) {
	series := b.segmentsOf(p.first)
	isFirst := len(series) == 0 && !b.seen.has(p.first)
	firstSinceLoss := b.lostAt != 0 && p.start < b.lostAt && (len(series) == 0 || series[len(series)-1].end < b.lostAt)

	s, isOld := findSegment(series, p), false
	if s == nil {
		// A series that is seen but has no segment comes from a base that was
		// stored without them, and its baseline is settled.
		isOld = (isFirst || len(series) > 0) && b.holdsEarlierDays(p)
		switch {
		case len(series) == keptSegments && p.start < series[0].start:
			return tooLate
		case isOld && p.at < milliOf(day):
			return 0 // a direct Writer may have counted later calls on the point's own day
		}
		s, e = b.startSegment(p), changed
	}
	for c, growth := range s.advance(p) {
		b.lifetime[c], e = schema.Add(b.lifetime[c], growth), e|changed
		if isOld && !isFirst {
			b.baseline[c], e = schema.Add(b.baseline[c], growth), e|leftOut
		}
	}

	switch {
	case isOld && isFirst:
		// The baseline so far is a direct Writer's marks, which the point includes.
		if b.raiseToLifetime(&b.baseline, p) {
			e |= leftOut
		}
	case firstSinceLoss:
		if b.raiseToLifetime(&b.presumed, p) {
			e |= presumedCounted
		}
	}
	return e
}

// raiseToLifetime lifts row to the lifetime totals in p's columns, if those
// count anything on this day. It reports whether that changed row.
func (b *base) raiseToLifetime(row *schema.Row, p point) (raised bool) {
	for i := range p.values {
		if c := p.first + schema.Column(i); b.lifetime[c] > max(b.baseline[c], row[c]) {
			row[c], raised = b.lifetime[c], true
		}
	}
	return raised
}

// sameExport is how far apart the times of one export's points may be.
const sameExport = milli(time.Second / time.Millisecond)

// holdsEarlierDays reports whether a segment's first point may hold calls that
// are not this day's to count.
//
// Histograms and optional counters appear only with their first call, but may
// bear their instrument's start time. So theirs proves nothing by itself.
func (b *base) holdsEarlierDays(p point) bool {
	if p.start >= milliOf(time.Unix(b.countFrom, 0)) {
		return false
	}
	if status, ok := statusOf(p.first); ok {
		return !b.seen.has(status) || b.baseline[status] > 0
	}
	if p.first < schema.NumCounts || !b.seen.hasRequired() {
		return true
	}
	// An optional counter that the first export lacked was zero then.
	calls := b.segmentsOf(0)
	if len(calls) == 0 {
		return true
	}
	latestExport := calls[len(calls)-1].end
	laterExport := p.at > b.firstExport+sameExport || latestExport > b.firstExport && p.at >= latestExport
	return !laterExport
}

// A seriesSet has a bit for each required counter's column, and one for each
// status's histogram. It leaves out the optional counters. The bits are stored.
type seriesSet uint64

const firstHistogramBit = 32

func (s seriesSet) has(first schema.Column) bool { return s&bitOf(first) != 0 }
func (s *seriesSet) add(first schema.Column)     { *s |= bitOf(first) }
func (s seriesSet) hasRequired() bool            { return s&schema.AllCounters == schema.AllCounters }

func bitOf(first schema.Column) seriesSet {
	if status, ok := statusOf(first); ok {
		return 1 << (firstHistogramBit + status)
	}
	if first < schema.NumCounts {
		return 1 << first
	}
	return 0
}

// statusOf returns, for a bucket's column, the column that counts the calls of
// the bucket's status.
func statusOf(c schema.Column) (status schema.Column, isBucket bool) {
	status = (c - schema.FirstBucket(0)) / schema.Column(schema.NumBuckets)
	return status, c >= schema.FirstBucket(0) && status < schema.NumStatuses
}
