package ledger

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/store"
)

const day = 24 * time.Hour

var newYear = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func TestAMonthRunsFromOneRenewalToTheNext(t *testing.T) {
	santiago, err := time.LoadLocation("America/Santiago") // whose clocks skip midnight on 2027-09-05
	if err != nil {
		t.Skip(err)
	}
	for _, c := range []struct {
		renewsOn        int
		now, start, end string
	}{
		{1, "2027-12-31 23:59", "2027-12-01 00:00", "2028-01-01 00:00"},
		{18, "2027-01-17 23:59", "2026-12-18 00:00", "2027-01-18 00:00"},
		{18, "2027-01-18 00:00", "2027-01-18 00:00", "2027-02-18 00:00"},
		{31, "2027-02-27 12:00", "2027-01-31 00:00", "2027-02-28 00:00"},
		{31, "2027-02-28 00:00", "2027-02-28 00:00", "2027-03-31 00:00"},
		{30, "2028-03-01 00:00", "2028-02-29 00:00", "2028-03-30 00:00"},
		{5, "2027-09-04 23:59", "2027-08-05 00:00", "2027-09-05 01:00"},
	} {
		const layout = "2006-01-02 15:04"
		now, _ := time.ParseInLocation(layout, c.now, santiago)
		start, end := calendar{Month, c.renewsOn, santiago}.bounds(now.UTC())
		if start.Format(layout) != c.start || end.Format(layout) != c.end {
			t.Errorf("%+v: got %v to %v", c, start, end)
		}
	}
}

func TestSharesNeverAddUpToMoreThanIsLeft(t *testing.T) {
	for replicas := int64(1); replicas <= 50; replicas++ {
		q := quota{calendar: calendar{Day, 1, time.UTC}, Limit: 1000}
		q.renew(newYear)
		q.Spent = 30
		q.hear(snapshot{Used: 400, Mine: 30}, true)
		share := q.share(replicas)
		if share*replicas > 600 || (share+1)*replicas < 300 || replicas == 1 && share != 600 {
			t.Errorf("each of %d replicas has %d of 600", replicas, share)
		}
		// Hearing of its own calls must not give a replica a new share.
		q.Spent += share
		q.hear(snapshot{Used: 400 + share, Mine: q.Spent}, false)
		if q.share(replicas) != 0 {
			t.Errorf("one of %d replicas has %d more", replicas, q.share(replicas))
		}
		if !q.renew(newYear.Add(day)) || q.left() != 1000 {
			t.Errorf("the next day has %d", q.left())
		}
	}
}

func TestNoSpanHoldsARequestTooManyWhateverIsGivenBack(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		plan := Plan{PerSecond: float64(random.IntN(3) * 5), PerMinute: 3 + random.Int64N(200), PerHour: random.Int64N(2) * 300}
		r, now := newRate(plan), newYear
		var used []turn
		for range 500 {
			now = now.Add(time.Duration(random.ExpFloat64() * float64(seed%10) * float64(100*time.Millisecond)))
			requests := 1 + random.Int64N(3)
			got, ok := r.takeSpare(now, now.Add(horizon), requests)
			if !ok {
				if got = r.first(now, requests, 1); got.due.Sub(now) > horizon {
					continue
				}
				r.take(got, now)
			}
			if random.IntN(4) == 0 {
				r.giveBack(got, now)
			} else {
				got.requests = requests
				used = append(used, got)
			}
		}
		for span, limit := range map[time.Duration]int64{time.Second: int64(plan.PerSecond), time.Minute: plan.PerMinute, time.Hour: plan.PerHour} {
			for _, first := range used {
				var n int64
				for _, u := range used {
					if after := u.due.Sub(first.due); after >= 0 && after <= span {
						n += u.requests
					}
				}
				if limit > 0 && n > limit {
					t.Fatalf("seed %d, %+v: %d requests in %v", seed, plan, n, span)
				}
			}
		}
	}
}

func TestAQuotaRunsOutAtThePaceOfWholeDaysOrHours(t *testing.T) {
	for name, c := range map[string]struct {
		period      Period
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
		u, now := Usage{Period: c.period, Limit: c.limit, Used: c.used, Since: newYear}, newYear.Add(c.age)
		_, u.Resets = calendar{c.period, 1, time.UTC}.bounds(newYear)
		if got := u.RunsOut(now); got.IsZero() != (c.lasts == 0) || c.lasts > 0 && got.Sub(now) != c.lasts {
			t.Errorf("%s: it runs out at %v", name, got)
		}
	}
}

func TestNoCallWaitsForAMessageThatCloseHasStopped(t *testing.T) {
	l := New(nil, store.Layout{}, nil, map[string]Plan{"a": {PerSecond: 1}})
	l.Close()
	if a := l.Account("a"); a.send(a.message(), timeout).Err() == nil {
		t.Error("the round trip never ends")
	}
}

func FuzzAnyQuotaCanBeShown(f *testing.F) {
	f.Add("2000 1500 0 1798761600000 1801440000000", "")
	f.Add("9223372036854775807 1 -9223372036854775808 0 9223372036854775807", "{")
	f.Add("", `{"month":{"limit":"900","used":800,"since":1798761600000,"resets":1801440000000,"samples":[{"at":1799063000000,"used":5}]}}`)
	f.Fuzz(func(t *testing.T, record, account string) {
		u, now := parseUsage(Month, record, account), newYear.Add(3*day+12*time.Hour)
		if at := u.RunsOut(now); !at.IsZero() && (at.Before(now) || at.After(u.Resets)) {
			t.Errorf("%+v runs out at %v", u, at)
		}
		if _, err := u.Resets.MarshalJSON(); err != nil || min(u.Limit, u.Used, u.Restored) < 0 {
			t.Errorf("read %+v (%v)", u, err)
		}
	})
}
