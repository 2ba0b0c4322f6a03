package stats

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

func blank(values []string) bool {
	return !slices.ContainsFunc(values, func(v string) bool { return v != "" })
}

// decodeTotals reads the values of store.HashFields. A missing one is zero, as
// it is to HINCRBY, except queries, without which the others mean nothing.
func decodeTotals(values []string) (t Totals, err error) {
	if values[0] == "" {
		return t, errors.New("has no count of queries")
	}
	for i, total := range [...]*int64{&t.Queries, &t.ResultsReturned, &t.Errors, &t.RateLimited, &t.TotalLatencyMS, &t.TotalScore} {
		if values[i] == "" {
			continue
		}
		*total, err = strconv.ParseInt(values[i], 10, 64)
		if err != nil || *total < 0 && total != &t.TotalScore {
			return Totals{}, fmt.Errorf("%s is %.32q, which is not a count", store.HashFields[i], values[i])
		}
	}
	return t, nil
}

// A decoder reads packed rows. It reuses one Row, which is too large to make
// for each.
type decoder struct{ row schema.Row }

// detail reads the values of p.detailFields, and also returns the six fields
// that they add up to. The Detail is nil if there are none.
func (dec *decoder) detail(values []string, p *plan) (*Detail, Totals, error) {
	if blank(values) {
		return nil, Totals{}, nil
	}
	if version := values[0]; version != store.Version {
		return nil, Totals{}, fmt.Errorf("has format %.32q, and this release reads format %q", version, store.Version)
	}
	if err := dec.unpack(values[1]); err != nil {
		return nil, Totals{}, fmt.Errorf("field %s: %w", store.DayField, err)
	}
	d := &Detail{Counts: countsOf(&dec.row), Latency: bucketsOf(&dec.row)}
	totals := Totals{
		Queries:         d.Calls(),
		ResultsReturned: d.Results,
		Errors:          d.ByStatus[engine.StatusError] + d.ByStatus[engine.StatusTimeout],
		RateLimited:     d.ByStatus[engine.StatusRateLimited],
		TotalLatencyMS:  dec.row[schema.Millis],
		TotalScore:      d.Score,
	}

	hours := values[len(dayFields):]
	d.Hours = slices.Grow(d.Hours, filled(hours))
	for i, packed := range hours {
		if packed == "" {
			continue
		}
		n := p.firstHour + i
		if err := dec.unpack(packed); err != nil {
			return nil, Totals{}, fmt.Errorf("field %s: %w", store.HourField(n), err)
		}
		d.Hours = append(d.Hours, Hour{p.start.Add(time.Duration(n) * time.Hour), countsOf(&dec.row)})
	}
	return d, totals, nil
}

// minutes reads the values of p.minuteFields.
func (dec *decoder) minutes(values []string, p *plan) (minutes []Minute, err error) {
	for i, value := range values {
		if value == "" {
			continue
		}
		n, packed, ok := store.ParseMinute(value)
		if !ok {
			return nil, fmt.Errorf("field %s: %.32q is not MINUTE|ROW", p.minuteFields[i], value)
		}
		if n != p.firstMinute+i { // left from another turn of the ring
			continue
		}
		if err := dec.unpack(packed); err != nil {
			return nil, fmt.Errorf("field %s: %w", p.minuteFields[i], err)
		}
		if minutes == nil {
			minutes = make([]Minute, 0, filled(values[i:]))
		}
		minutes = append(minutes, Minute{p.start.Add(time.Duration(n) * time.Minute), countsOf(&dec.row)})
	}
	return minutes, nil
}

func filled(values []string) (n int) {
	for _, v := range values {
		if v != "" {
			n++
		}
	}
	return n
}

// unpack refuses what no writer stores, so that sums of columns cannot overflow.
func (dec *decoder) unpack(packed string) error {
	columns := dec.row[:]
	clear(columns)
	if err := schema.Unpack(columns, packed); err != nil {
		return err
	}
	if most := slices.Max(columns); most > schema.MaxValue {
		return fmt.Errorf("%d is too large a count", most)
	}
	return nil
}

func countsOf(row *schema.Row) Counts {
	return Counts{
		ByReason:      [engine.NumReasons]int64(row[schema.ReasonColumn(0):]),
		Refused:       [engine.NumCauses]int64(row[schema.RefusalColumn(0):]),
		Shown:         row[schema.Shown],
		Chosen:        row[schema.Chosen],
		Compared:      row[schema.Compared],
		Agreed:        row[schema.Agreed],
		ByStatus:      [schema.NumStatuses]int64(row[:]),
		Results:       row[schema.Results],
		Empty:         row[schema.Empty],
		Partial:       row[schema.Partial],
		OffTopic:      row[schema.OffTopic],
		LatencyMicros: row[schema.Micros],
		Score:         row[schema.ScorePositive] - row[schema.ScoreNegative],
	}
}

// bucketsOf adds up the buckets of every status.
func bucketsOf(row *schema.Row) []Bucket {
	buckets := make([]Bucket, 0, schema.NumBuckets)
	var b Bucket
	for i := range schema.NumBuckets {
		b = Bucket{Above: b.UpTo}
		if i < len(schema.Bounds) {
			b.UpTo = schema.Bound(i)
		}
		for status := range engine.Status(schema.NumStatuses) {
			b.Calls += row[schema.FirstBucket(status)+schema.Column(i)]
		}
		if b.Calls > 0 {
			buckets = append(buckets, b)
		}
	}
	return append([]Bucket(nil), buckets...) // most of the capacity is unused
}
