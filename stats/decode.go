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
func decodeTotals(values []string) (Totals, error) {
	if values[0] == "" {
		return Totals{}, errors.New("has no count of queries")
	}
	var totals [len(store.HashFields)]int64
	const score = len(totals) - 1 // the only one that can be negative
	for i, value := range values {
		if value == "" {
			continue
		}
		var err error
		if totals[i], err = strconv.ParseInt(value, 10, 64); err != nil || totals[i] < 0 && i != score {
			return Totals{}, fmt.Errorf("%s is %.32q, which is not a count", store.HashFields[i], value)
		}
	}
	return totalsOf(totals), nil
}

func totalsOf(v [len(store.HashFields)]int64) Totals {
	return Totals{v[0], v[1], v[2], v[3], v[4], v[5]}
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
	d := &Detail{Latency: bucketsOf(&dec.row)}
	d.set(&dec.row)
	totals := totalsOf(store.HashOf(&dec.row))

	hours := values[len(dayFields):]
	if n := filled(hours); n > 0 {
		d.Hours = make([]Hour, 0, n)
	}
	for i, packed := range hours {
		if packed == "" {
			continue
		}
		n := p.firstHour + i
		if err := dec.unpack(packed); err != nil {
			return nil, Totals{}, fmt.Errorf("field %s: %w", store.HourField(n), err)
		}
		d.Hours = d.Hours[:len(d.Hours)+1]
		hour := &d.Hours[len(d.Hours)-1]
		hour.Start = p.start.Add(time.Duration(n) * time.Hour)
		hour.set(&dec.row)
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
		minutes = minutes[:len(minutes)+1]
		minute := &minutes[len(minutes)-1]
		minute.Start = p.start.Add(time.Duration(n) * time.Minute)
		minute.set(&dec.row)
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

func (dec *decoder) unpack(packed string) error {
	clear(dec.row[:])
	return schema.Unpack(dec.row[:], packed)
}

// set fills c in place, since it is too large to copy for each of a million rows.
func (c *Counts) set(row *schema.Row) {
	c.ByStatus = [schema.NumStatuses]int64(row[:])
	c.Results, c.Empty, c.Partial, c.OffTopic = row[schema.Results], row[schema.Empty], row[schema.Partial], row[schema.OffTopic]
	c.LatencyMicros, c.Score = row[schema.Micros], row[schema.ScorePositive]-row[schema.ScoreNegative]
	c.ByReason = [engine.NumReasons]int64(row[schema.ReasonColumn(0):])
	c.Refused = [engine.NumCauses]int64(row[schema.RefusalColumn(0):])
	c.Shown, c.Chosen, c.Compared, c.Agreed = row[schema.Shown], row[schema.Chosen], row[schema.Compared], row[schema.Agreed]
	c.Credits, c.Paused = row[schema.Credits], row[schema.Paused]
	c.Tenant = TenantLosses{
		row[schema.TenantAuth], row[schema.TenantQuota], row[schema.TenantRateLimited],
		row[schema.TenantBlocked], row[schema.TenantBadRequest], row[schema.TenantRefused],
	}
	c.Backup = BackupCalls{row[schema.BackupCalls], row[schema.BackupOK], row[schema.BackupEmpty], row[schema.BackupOffTopic]}
	c.Chained = ChainResults{
		row[schema.ChainAnswered], row[schema.ChainRefused], row[schema.ChainFailed], row[schema.ChainUnaccepted], row[schema.ChainLate],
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
