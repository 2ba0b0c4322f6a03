package follower

import (
	"errors"
	"strconv"
	"strings"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// A seriesSet has a bit for each counter column, then one for each status's
// histogram, counted from histogramBit. The bits are stored.
type seriesSet uint64

const (
	histogramBit = 32
	numSeries    = schema.NumCounts + schema.NumStatuses
)

// A base is what Followers agree on about one day of a stream, and keep in that
// day's ledger.
type base struct {
	// A series that began at or after this Unix time counts from zero. An older
	// one counts from its first point.
	from   int64
	seen   seriesSet  // on this day or an earlier one
	totals schema.Row // lifetime totals at the day's start

	// Nothing is counted until every counter has been seen, so that a view or a
	// cardinality limit never yields half a hash. The rest may be in another
	// request, so lifetime totals wait here, where a restart cannot lose them.
	held schema.Row
}

// parseBase reads what String wrote.
func parseBase(stored string) (b base, ok bool) {
	parts := strings.Split(stored, "|")
	if len(parts) < 4 {
		return b, false
	}
	from, errFrom := strconv.ParseInt(parts[0], 10, 64)
	seen, errSeen := strconv.ParseUint(parts[1], 16, 64)
	b.from, b.seen = from, seriesSet(seen)
	return b, errors.Join(errFrom, errSeen, schema.Unpack(b.totals[:], parts[2]), schema.Unpack(b.held[:], parts[3])) == nil
}

func (b *base) String() string {
	return strconv.FormatInt(b.from, 10) + "|" + strconv.FormatUint(uint64(b.seen), 16) + "|" +
		schema.Pack(b.totals[:]) + "|" + schema.Pack(b.held[:])
}

// after returns, as stored, the base that follows days with these marks.
func (b base) after(marks []string) string {
	for _, mark := range marks {
		for c, n := range schema.RowOf(mark) {
			b.totals[c] = schema.Add(b.totals[c], n)
		}
	}
	return b.String()
}

// take returns the day's totals that a sample shows, and whether it changed b.
func (b *base) take(s *sample) (day schema.Row, changed bool) {
	seen, lifetime := b.seen, b.held
	for _, p := range s.points {
		if series := seriesOf(p.first); b.seen&series == 0 {
			if b.missedStart(p) {
				if s.at.Before(s.Day) {
					continue // a direct Writer may have counted later calls on the earlier day
				}
				copy(b.totals[p.first:], p.values)
			}
			b.seen |= series
		}
		for i, v := range p.values {
			c := p.first + schema.Column(i)
			lifetime[c] = max(lifetime[c], v)
		}
	}
	if b.seen&schema.AllCounters != schema.AllCounters {
		changed, b.held = b.seen != seen || b.held != lifetime, lifetime
		return day, changed
	}
	b.held = schema.Row{}
	return lifetime.Above(&b.totals), b.seen != seen
}

// missedStart reports whether a series' first point holds calls that are too old
// to count. A histogram first appears with its status's first call, but may bear
// the start time of its instrument.
func (b *base) missedStart(p point) bool {
	if status, ok := statusOf(p.first); ok && b.seen&seriesOf(status) != 0 && b.totals[status] == 0 {
		return false
	}
	return p.began < b.from
}

func seriesOf(first schema.Column) seriesSet {
	if status, ok := statusOf(first); ok {
		return 1 << (histogramBit + status)
	}
	return 1 << first
}

// statusOf returns the column that counts the calls in a bucket's histogram.
func statusOf(c schema.Column) (status schema.Column, isBucket bool) {
	return (c - schema.FirstBucket(0)) / schema.Column(schema.NumBuckets), c >= schema.FirstBucket(0)
}
