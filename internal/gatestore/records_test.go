package gatestore

import (
	"testing"
	"time"
)

func TestAQuotaRunsOutAtThePaceOfWholeDaysOrHours(t *testing.T) {
	const day = 24 * time.Hour
	start := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		period      Kind
		limit, used int64
		age, lasts  time.Duration // lasts is zero if it does not run out
	}{
		"the first few calls":           {Month, 2_000_000, 3, time.Second, 0},
		"the second of nightly batches": {Month, 3200, 200, day + time.Hour, 0},
		"too fast for the month":        {Month, 1000, 500, 5*day - time.Second, 5 * day},
		"too fast for the day":          {Day, 1000, 250, 2*time.Hour - time.Second, 6 * time.Hour},
		"a clock that is behind":        {Day, 1000, 250, -time.Minute, 3 * time.Hour},
		"already spent":                 {Day, 1000, 1000, time.Hour, 0},
	} {
		q, now := Quota{Limit: c.limit, Used: c.used, Since: start, Resets: start.Add(day)}, start.Add(c.age)
		if c.period == Month {
			q.Resets = start.AddDate(0, 1, 0)
		}
		if got := q.RunsOut(c.period, now); got.IsZero() != (c.lasts == 0) || c.lasts > 0 && got.Sub(now) != c.lasts {
			t.Errorf("%s: it runs out at %v", name, got)
		}
	}
}

func FuzzAnyRecordCanBeShown(f *testing.F) {
	f.Add("month:brave", "2000 1500 0 1798761600000 1801440000000")
	f.Add("day:brave", "9223372036854775807 1 -9223372036854775808 0 9223372036854775807")
	f.Add("suspension:brave", `{"author":"A","decided":"2027-01-04T12:00:00Z","since":"2027-01-04T12:00:00Z","until":"2027-01-04T12:00:30Z","reason":"auth"}`)
	f.Fuzz(func(t *testing.T, field, value string) {
		record, now := parseRecord(field, value), time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
		q := record.Quota()
		if at := q.RunsOut(record.Kind, now); !at.IsZero() && (at.Before(now) || at.After(q.Resets)) {
			t.Errorf("%+v runs out at %v", q, at)
		}
		if _, err := q.Resets.MarshalJSON(); err != nil || min(q.Limit, q.Used, q.Restored) < 0 {
			t.Errorf("read %+v (%v)", q, err)
		}
		s := record.Suspension()
		if again := (Record{Value: s.Encode()}).Suspension(); again.Encode() != s.Encode() {
			t.Errorf("%s was read back as %s", s.Encode(), again.Encode())
		}
	})
}
