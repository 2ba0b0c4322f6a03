package stats

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

// decode returns the day, unless it has no stats or its hash is unusable. It notes
// the problem of each key that it cannot decode.
func (d *storedDay) decode() (day Day, found bool) {
	if d.hash.problem != nil {
		return day, false
	}
	day = Day{Engine: d.engine, Start: d.plan.start}
	var fromDetail Totals
	hasDetail := countFilled(d.detail.values) > 0
	if hasDetail {
		day.Detail, fromDetail, d.detail.problem = decodeDetail(d.detail.values, d.plan)
	}
	if day.Detail != nil {
		day.Detail.Minutes, d.minutes.problem = decodeMinutes(d.minutes.values, d.plan)
	}
	found = day.Detail != nil
	if countFilled(d.hash.values) > 0 || d.exists && !hasDetail {
		day.Totals, d.hash.problem = decodeTotals(d.hash.values)
		found = d.hash.problem == nil
	}
	// The hash counts every call that the detail does, unless it was evicted.
	if fromDetail.Queries > day.Queries {
		day.Totals = fromDetail
	}
	return day, found
}

func countFilled(values []string) (n int) {
	for _, v := range values {
		if v != "" {
			n++
		}
	}
	return n
}

// decodeTotals reads the values of store.HashFields. A missing one is zero, as
// it is to HINCRBY, except queries, without which the others mean nothing.
func decodeTotals(values []string) (t Totals, err error) {
	if values[0] == "" {
		return t, errors.New("has no count of queries")
	}
	for i, total := range t.fields() {
		if *total, err = strconv.ParseInt(cmp.Or(values[i], "0"), 10, 64); err != nil || *total < 0 && total != &t.TotalScore {
			return Totals{}, fmt.Errorf("%s is %.32q, which is not a count", store.HashFields[i], values[i])
		}
	}
	return t, nil
}

// decodeDetail reads the values of p.detailFields, and also returns the six fields
// that they add up to.
func decodeDetail(values []string, p *plan) (*Detail, Totals, error) {
	if version := values[0]; version != store.Version {
		return nil, Totals{}, fmt.Errorf("has format %.32q, and this release reads format %q", version, store.Version)
	}
	var row schema.Row
	if err := schema.Unpack(row[:], values[1]); err != nil {
		return nil, Totals{}, fmt.Errorf("field %s: %w", store.DayField, err)
	}
	hours := values[len(dayFields):]
	d := &Detail{Latency: bucketsOf(&row), Hours: slices.Grow([]Hour(nil), countFilled(hours))}
	d.set(&row)
	for i, packed := range hours {
		if n := p.firstHour + i; packed != "" {
			d.Hours = append(d.Hours, Hour{Start: p.start.Add(time.Duration(n) * time.Hour)})
			if err := d.Hours[len(d.Hours)-1].unpack(packed); err != nil {
				return nil, Totals{}, fmt.Errorf("field %s: %w", store.HourField(n), err)
			}
		}
	}
	v := store.HashOf(&row)
	return d, Totals{v[0], v[1], v[2], v[3], v[4], v[5]}, nil
}

// decodeMinutes reads the values of p.minuteFields.
func decodeMinutes(values []string, p *plan) (minutes []Minute, err error) {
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
		if minutes == nil {
			minutes = make([]Minute, 0, countFilled(values[i:]))
		}
		minutes = append(minutes, Minute{Start: p.start.Add(time.Duration(n) * time.Minute)})
		if err := minutes[len(minutes)-1].unpack(packed); err != nil {
			return nil, fmt.Errorf("field %s: %w", p.minuteFields[i], err)
		}
	}
	return minutes, nil
}

func (c *Counts) unpack(packed string) error {
	var row schema.Row
	err := schema.Unpack(row[:], packed)
	c.set(&row)
	return err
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
