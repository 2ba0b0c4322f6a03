package delivery

import (
	"strconv"
	"strings"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// unknown marks a column of a base that no point has shown yet.
const unknown = -1

// A base is a stream's lifetime totals at the start of a day.
type base struct {
	// A series that began at or after this Unix time has been followed from its
	// start, so it counts from zero. An older one counts from its first point.
	from   int64
	totals schema.Row
}

func newBase(from int64) *base {
	b := &base{from: from}
	for c := range b.totals {
		b.totals[c] = unknown
	}
	return b
}

// parseBase reads what String wrote, and reports whether it could.
func parseBase(stored string) (*base, bool) {
	head, packed, _ := strings.Cut(stored, " ")
	from, err := strconv.ParseInt(head, 10, 64)
	b := newBase(from)
	return b, err == nil && schema.Unpack(b.totals[:], packed) == nil
}

func (b *base) String() string {
	packed := strconv.AppendInt(make([]byte, 0, 512), b.from, 10)
	for c, v := range b.totals {
		if v != unknown {
			packed = schema.AppendCell(packed, schema.Column(c), v)
		}
	}
	return string(packed)
}

// advance moves the base past a day on which the stream made these calls.
func (b *base) advance(day *schema.Row) {
	for c, v := range day {
		if v > 0 {
			b.totals[c] = schema.Add(max(b.totals[c], 0), v)
		}
	}
}

// subtract returns the day's totals that the cells show. It reports whether it
// had to take some cell as the base of its column.
func (b *base) subtract(cells []cell) (day schema.Row, extended bool) {
	for _, c := range cells {
		if b.totals[c.column] == unknown && c.began < b.from {
			b.totals[c.column], extended = c.value, true
		}
		day[c.column] = max(day[c.column], c.value-max(b.totals[c.column], 0))
	}
	return day, extended
}
