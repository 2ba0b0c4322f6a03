package follower

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// String returns the base's stored form, in which seen is hexadecimal and rows are packed:
//
//	countFrom|seen|baseline|lifetime|firstExport|lostAt|presumed|segments
//
// Each segment is "COLUMN,START,END,VALUES;". Its times are relative to the previous
// segment's, as most are the same. A series' only segment has no VALUES, since
// they are those in lifetime.
func (b *base) String() string {
	text := fmt.Appendf(nil, "%d|%x|%s|%s|%d|%d|%s|", b.countFrom, b.seen, schema.Pack(b.baseline[:]), schema.Pack(b.lifetime[:]),
		b.firstExport, b.lostAt, schema.Pack(b.presumed[:]))
	var previous segment
	for column, series := range &b.series {
		for _, s := range series {
			values := ""
			if len(series) > 1 {
				values = schema.Pack(s.values)
			}
			text = fmt.Appendf(text, "%d,%d,%d,%s;", column, s.start-previous.start, s.end-previous.end, values)
			previous = s
		}
	}
	return string(text)
}

// parseBase reads the stored base of a day. After an error the base is zero.
// A short base, as release 1 stored it, ends with lifetime.
func parseBase(stored string, day time.Time) (b base, err error) {
	parts := strings.Split(stored, "|")
	if len(parts) < 4 {
		return b, errors.New("it has too few parts")
	}
	err = cmp.Or(parseInt(&b.countFrom, parts[0], 10), parseInt(&b.seen, parts[1], 16),
		schema.Unpack(b.baseline[:], parts[2]), schema.Unpack(b.lifetime[:], parts[3]))
	if len(parts) >= 8 {
		err = cmp.Or(err, parseInt(&b.firstExport, parts[4], 10), parseInt(&b.lostAt, parts[5], 10),
			schema.Unpack(b.presumed[:], parts[6]), b.parseSegments(parts[7]))
	} else if b.baseline.Calls() > 0 {
		// A short base has no optional counters, so its baseline lacks what they
		// had on earlier days.
		b.countFrom = max(b.countFrom, day.Unix())
	}
	if err != nil {
		return base{}, err
	}
	return b, nil
}

func (b *base) parseSegments(stored string) error {
	var previous segment
	for text := range strings.FieldsFuncSeq(stored, func(r rune) bool { return r == ';' }) {
		var column schema.Column
		var s segment
		fields := strings.Split(text, ",")
		if len(fields) != 4 || cmp.Or(parseInt(&column, fields[0], 10), parseInt(&s.start, fields[1], 10), parseInt(&s.end, fields[2], 10)) != nil || column < 0 {
			return fmt.Errorf("%.32q is not a segment", text)
		}
		if int(column) >= len(b.series) {
			break // the rest are of columns that a later release has added
		}
		s.start, s.end, s.values = previous.start+s.start, previous.end+s.end, make([]int64, 1)
		if _, isHistogram := statusOf(column); isHistogram {
			s.values = make([]int64, schema.NumBuckets)
		}
		if err := schema.Unpack(s.values, fields[3]); err != nil {
			return err
		}
		b.series[column], previous = append(b.series[column], s), s
	}
	for column, series := range &b.series {
		if len(series) == 1 {
			copy(series[0].values, b.lifetime[column:])
		}
	}
	return nil
}

func parseInt[T ~int | ~int64 | ~uint64](to *T, text string, radix int) error {
	n, err := strconv.ParseInt(text, radix, 64)
	if err != nil {
		return fmt.Errorf("%.32q is not a number", text)
	}
	*to = T(n)
	return nil
}
