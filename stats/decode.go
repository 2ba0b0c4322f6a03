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

const firstHourField = 2

// detailFields are the fields whose values decodeDetail takes.
var detailFields = func() []string {
	fields := []string{store.VersionField, store.DayField}
	for n := range store.MaxHours {
		fields = append(fields, store.HourField(n))
	}
	return fields
}()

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

// decodeDetail reads the values of detailFields, with or without the hours. It
// returns nil if there are none.
func decodeDetail(values []string, start time.Time) (*Detail, error) {
	if blank(values) {
		return nil, nil
	}
	if version := values[0]; version != store.Version {
		return nil, fmt.Errorf("has format %.32q, and this release reads format %q", version, store.Version)
	}
	var row schema.Row
	if err := unpack(row[:], values[1]); err != nil {
		return nil, fmt.Errorf("field %s: %w", store.DayField, err)
	}
	d := &Detail{Counts: countsOf(row[:]), Latency: bucketsOf(&row)}

	hours := values[firstHourField:]
	for n, packed := range hours {
		if packed == "" {
			continue
		}
		var row schema.Row
		if err := unpack(row[:], packed); err != nil {
			return nil, fmt.Errorf("field %s: %w", store.HourField(n), err)
		}
		if hour := (Hour{start.Add(time.Duration(n) * time.Hour), countsOf(row[:])}); hour.Calls() > 0 {
			d.Hours = append(slices.Grow(d.Hours, max(0, 24-n)), hour)
		}
	}
	return d, nil
}

// unpack refuses what no writer stores, so that sums of columns cannot overflow.
func unpack(columns []int64, packed string) error {
	if err := schema.Unpack(columns, packed); err != nil {
		return err
	}
	if most := slices.Max(columns); most > schema.MaxValue {
		return fmt.Errorf("%d is too large a count", most)
	}
	return nil
}

func countsOf(row []int64) Counts {
	return Counts{
		ByReason:      [engine.NumReasons]int64(row[schema.ReasonColumn(0):]),
		Refused:       [engine.NumCauses]int64(row[schema.RefusalColumn(0):]),
		Shown:         row[schema.Shown],
		Chosen:        row[schema.Chosen],
		Compared:      row[schema.Compared],
		Agreed:        row[schema.Agreed],
		ByStatus:      [schema.NumStatuses]int64(row),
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
