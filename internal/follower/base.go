package follower

import (
	"slices"
	"sort"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// A base is the state that Followers share about one day of a stream. Points are
// cumulative, so the day's totals are lifetime minus baseline.
type base struct {
	lifetime schema.Row // the stream's cumulative totals, summed across counter resets
	baseline schema.Row // the part of lifetime that belongs to earlier days

	seen   seriesSet                 // on this day or an earlier one
	series [len(schema.Row{})]series // by first column

	// countFrom is a Unix time. A series that started before it may have been
	// counted on days whose ledgers are gone, so its first point goes into the baseline.
	countFrom int64
	// firstExport is the time of the first export that a Follower received.
	firstExport milli

	// If the day's ledger and the checkpoint are both lost, nothing says which calls
	// were counted. lostAt is then the time of the next export, and each series' first
	// point from then on goes into presumed: totals that are presumed counted, and so
	// are sent to Valkey as already acknowledged. The script still adds the part of
	// them that the day's stored totals are too small to contain.
	lostAt   milli
	presumed schema.Row
}

// An effect is what adding a point did to a base. Of several, the highest is reported.
type effect uint8

const (
	unchanged effect = iota
	changed
	tooLate         // the point is older than the segments that are kept
	leftOut         // calls went into the baseline
	presumedCounted // calls went into presumed
	sharedID        // the point cannot come from the process that sent the earlier ones
)

// uncertainties tell an operator why a day's totals may be wrong.
var uncertainties = map[effect]string{
	tooLate:         "a point came after its counter had been reset several times",
	leftOut:         "the writer began before today, and nothing says how many of its calls earlier days have, so it counts from this export on",
	presumedCounted: "the ledger was lost, and no checkpoint says how many of the writer's calls it had counted",
	sharedID: "a counter fell, or has two start times at once, so several processes seem to share this " + schema.WriterKey +
		" and hide each other's calls; draw a new id in each process, also after a fork, and keep its start times fixed",
}

// dayTotals returns the stream's totals for this day. They are zero until every
// required counter has been seen, so that a view or a cardinality limit never
// yields results without their calls.
func (b *base) dayTotals() schema.Row {
	if !b.seen.hasRequired() {
		return schema.Row{}
	}
	return b.lifetime.Above(&b.baseline)
}

// checkpoint returns b in its stored form, as the base of a day.
func (b *base) checkpoint(of store.StreamDay) store.Checkpoint {
	return store.Checkpoint{StreamDay: of, Progress: b.progress(), Base: b.String()}
}

func (b *base) progress() (sum int64) {
	for _, total := range b.lifetime {
		sum = schema.Add(sum, total)
	}
	return sum
}

// add applies one point to the base of a day. Applying it again counts nothing.
func (b *base) add(p point, day time.Time) (e effect) {
	series := b.series[p.first]
	isFirst := len(series) == 0 && !b.seen.has(p.first)
	firstSinceLoss := b.lostAt != 0 && p.start < b.lostAt && (len(series) == 0 || series[len(series)-1].end < b.lostAt)
	if series.contradicts(p) {
		e = sharedID
	}

	s, isOld := series.find(p), false
	if s == nil {
		// A series that is seen but has no segment comes from a short base (see
		// parseBase), whose baseline is already right.
		isOld = (isFirst || len(series) > 0) && b.holdsEarlierDays(p, day)
		switch {
		case len(series) == keptSegments && p.start < series[0].start:
			return max(e, tooLate)
		case isOld && p.at < milliOf(day):
			return e // a direct Writer may have counted later calls on the point's own day
		}
		s, e = b.startSegment(p), max(e, changed)
	}

	growth := s.advance(p)
	for i := range p.values {
		c := p.first + schema.Column(i)
		if growth[i] > 0 {
			b.lifetime[c], e = schema.Add(b.lifetime[c], growth[i]), max(e, changed)
		}
		if isOld && !isFirst && growth[i] > 0 {
			b.baseline[c], e = schema.Add(b.baseline[c], growth[i]), max(e, leftOut)
		}
		switch {
		case b.lifetime[c] <= b.baseline[c]:
		case isOld && isFirst:
			// The baseline may hold a direct Writer's marks, which the point includes,
			// so it is raised and not added to.
			b.baseline[c], e = b.lifetime[c], max(e, leftOut)
		case firstSinceLoss && b.lifetime[c] > b.presumed[c]:
			b.presumed[c], e = b.lifetime[c], max(e, presumedCounted)
		}
	}
	return e
}

// startSegment adds a segment for p, without p's values.
func (b *base) startSegment(p point) *segment {
	s, series := segment{p.start, p.at, make([]int64, len(p.values))}, b.series[p.first]
	switch len(series) {
	case 0:
		copy(s.values, b.lifetime[p.first:]) // zero, except in a short base
		b.seen |= bitOf(p.first)
		if p.first < schema.NumCounts {
			b.firstExport = max(b.firstExport, p.at)
		}
	case keptSegments:
		series = series[1:]
	}
	i := sort.Search(len(series), func(i int) bool { return series[i].start >= p.start })
	b.series[p.first] = slices.Insert(series, i, s)
	return &b.series[p.first][i]
}

// sameExport is how far apart the times of one export's points may be.
const sameExport = milli(time.Second / time.Millisecond)

// holdsEarlierDays reports whether the first point of a segment may include calls
// of earlier days.
//
// An early start time settles that only for the required counters. A histogram or
// an optional counter appears with its first call, but may bear the start time of
// its instrument, so the required counters have to tell.
func (b *base) holdsEarlierDays(p point, day time.Time) bool {
	if b.wasIgnored(p.first) && p.start < milliOf(day) {
		return true
	}
	if p.start >= milliOf(time.Unix(b.countFrom, 0)) {
		return false
	}
	if status, ok := statusOf(p.first); ok {
		return !b.seen.has(status) || b.baseline[status] > 0
	}
	calls := b.series[schema.OK]
	if p.first < schema.NumCounts || !b.seen.hasRequired() || len(calls) == 0 {
		return true
	}
	// An optional counter that the first export lacked was zero at that time.
	latestExport := calls[len(calls)-1].end
	laterExport := p.at > b.firstExport+sameExport || latestExport > b.firstExport && p.at >= latestExport
	return !laterExport
}

// wasIgnored reports whether the stream's earlier days were stored without a
// column, so that the baseline lacks what the column had on those days.
func (b *base) wasIgnored(c schema.Column) bool {
	return b.seen&hasCredits == 0 && schema.Credits <= c && c < schema.FirstBucket(0) && b.baseline.Calls() > 0 && b.baseline[c] == 0
}

// A seriesSet has a bit for each required counter's column, and one for each
// status's histogram. The bits are stored.
type seriesSet uint64

const (
	// hasCredits marks a base that counts columns 15 to 31, from schema.Credits on. Release 2 ignored them.
	hasCredits        seriesSet = 1 << 31
	firstHistogramBit           = 32
)

func (s seriesSet) has(first schema.Column) bool { return s&bitOf(first) != 0 }
func (s seriesSet) hasRequired() bool            { return s&schema.AllCounters == schema.AllCounters }

// bitOf returns the bit of the series that starts at a column, or 0 for an optional counter.
func bitOf(first schema.Column) seriesSet {
	if status, ok := statusOf(first); ok {
		return 1 << (firstHistogramBit + status)
	}
	if first < schema.NumCounts {
		return 1 << first
	}
	return 0
}

// statusOf returns, for a latency bucket's column, the column of its status.
func statusOf(c schema.Column) (status schema.Column, isBucket bool) {
	status = (c - schema.FirstBucket(0)) / schema.Column(schema.NumBuckets)
	return status, c >= schema.FirstBucket(0) && status < schema.NumStatuses
}
