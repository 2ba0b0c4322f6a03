package follower

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// The parts of a stored base, which vertical bars separate. Each holds the field
// of [base] with that name: times in decimal, seen in hexadecimal, and rows packed.
// A short base, as release 1 stored it, ends before partFirstExport.
const (
	partCountFrom = iota
	partSeen
	partBaseline
	partLifetime
	partFirstExport
	partLostAt
	partPresumed
	partSegments
	numParts
)

// String returns the base's stored form.
func (b *base) String() string {
	parts := [numParts]string{
		partCountFrom:   strconv.FormatInt(b.countFrom, 10),
		partSeen:        strconv.FormatUint(uint64(b.seen), 16),
		partBaseline:    schema.Pack(b.baseline[:]),
		partLifetime:    schema.Pack(b.lifetime[:]),
		partFirstExport: strconv.FormatInt(int64(b.firstExport), 10),
		partLostAt:      strconv.FormatInt(int64(b.lostAt), 10),
		partPresumed:    schema.Pack(b.presumed[:]),
		partSegments:    b.formatSegments(),
	}
	return strings.Join(parts[:], "|")
}

// formatSegments writes each segment as "COLUMN,START,END,VALUES;". Times are
// relative to the previous segment's, as most are the same. The values of a
// series' only segment are left out, being those in lifetime.
func (b *base) formatSegments() string {
	text := make([]byte, 0, 256)
	var previous segment
	for _, s := range b.segments {
		for _, n := range [...]int64{int64(s.first), int64(s.start - previous.start), int64(s.end - previous.end)} {
			text = append(strconv.AppendInt(text, n, 10), ',')
		}
		if len(b.segmentsOf(s.first)) > 1 {
			text = append(text, schema.Pack(s.values)...)
		}
		text, previous = append(text, ';'), s
	}
	return string(text)
}

// parseBase reads the stored base of a day. After an error the base is zero.
func parseBase(stored string, day time.Time) (base, error) {
	parts := strings.Split(stored, "|")
	if len(parts) < partFirstExport {
		return base{}, errors.New("it has too few parts")
	}
	var b base
	var p parser
	b.countFrom, b.seen = p.int(parts[partCountFrom], 10), seriesSet(p.int(parts[partSeen], 16))
	p.row(b.baseline[:], parts[partBaseline])
	p.row(b.lifetime[:], parts[partLifetime])
	switch {
	case len(parts) >= numParts:
		b.firstExport, b.lostAt = milli(p.int(parts[partFirstExport], 10)), milli(p.int(parts[partLostAt], 10))
		p.row(b.presumed[:], parts[partPresumed])
		b.parseSegments(&p, parts[partSegments])
	case b.baseline.Calls() > 0:
		// A short base has no optional counters, so its baseline lacks what they
		// had on earlier days.
		b.countFrom = max(b.countFrom, day.Unix())
	}
	if p.err != nil {
		return base{}, p.err
	}
	return b, nil
}

func (b *base) parseSegments(p *parser, text string) {
	b.segments = make([]segment, 0, strings.Count(text, ";"))
	lifetime := slices.Clone(b.lifetime[:]) // shared out among the segments
	var previous segment
	for text != "" && p.err == nil {
		var column, start, end, values string
		column, text, _ = strings.Cut(text, ",")
		start, text, _ = strings.Cut(text, ",")
		end, text, _ = strings.Cut(text, ",")
		values, text, _ = strings.Cut(text, ";")
		s := segment{
			first: schema.Column(p.int(column, 10)),
			start: previous.start + milli(p.int(start, 10)), end: previous.end + milli(p.int(end, 10)),
		}
		width := 1
		if _, isHistogram := statusOf(s.first); isHistogram {
			width = schema.NumBuckets
		}
		if s.first < previous.first {
			p.err = fmt.Errorf("the segment of column %d is out of order", s.first)
			return
		}
		if int(s.first) > len(lifetime)-width {
			return // the rest are of columns that a later release has added
		}
		s.values = lifetime[s.first:][:width]
		if next, _, _ := strings.Cut(text, ","); next == column || len(b.segments) > 0 && previous.first == s.first {
			s.values = make([]int64, width)
			p.row(s.values, values)
		}
		b.segments, previous = append(b.segments, s), s
	}
}

// A parser keeps its first error, so that its caller need check only once.
type parser struct{ err error }

func (p *parser) int(text string, radix int) int64 {
	n, err := strconv.ParseInt(text, radix, 64)
	if p.err == nil && err != nil {
		p.err = fmt.Errorf("%.32q is not a number", text)
	}
	return n
}

func (p *parser) row(columns []int64, packed string) {
	if err := schema.Unpack(columns, packed); p.err == nil {
		p.err = err
	}
}
