package ledger

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"
)

// A Usage is one quota, as an operator sees it.
type Usage struct {
	Account       string
	Period        Period
	Limit, Used   int64
	Restored      int64     // the part of Used that is from before Since
	Since, Resets time.Time // when counting began, and when the period ends

	samples []sample // the newest first
}

// A sample is what had been used at one time, in Unix ms.
type sample struct{ At, Used int64 }

// parseUsage decodes a quota's record, or else its account's copy, which also has the
// samples. If neither can be read, the period ended long ago.
func parseUsage(period Period, record, account string) Usage {
	const year9999 = 253370764800000 // JSON can hold no later time

	var copies map[Period]struct {
		Limit                         int64 `json:",string"`
		Used, Restored, Since, Resets int64
		Samples                       []sample
	}
	_ = json.Unmarshal([]byte(account), &copies) // a damaged copy is mended by the next call
	q := copies[period]
	if _, err := fmt.Sscan(record, &q.Limit, &q.Used, &q.Restored, &q.Since, &q.Resets); err != nil {
		q = copies[period]
	} else if q.Since != copies[period].Since {
		q.Samples = nil
	}
	if min(q.Limit, q.Used, q.Restored, q.Since, q.Resets) < 0 || max(q.Since, q.Resets) > year9999 {
		return Usage{}
	}
	return Usage{"", period, q.Limit, q.Used, q.Restored, time.UnixMilli(q.Since), time.UnixMilli(q.Resets), q.Samples}
}

// RunsOut returns when the last credit will be used, at the period's pace or the
// recent one, whichever is sooner. It is zero if that has happened, or would be
// after Resets.
func (u *Usage) RunsOut(now time.Time) time.Time {
	pace := max(u.periodPace(now), u.recentPace(now))
	lasts := float64(u.Limit-u.Used) / cmp.Or(pace, -1)
	if u.Used >= u.Limit || lasts <= 0 || lasts >= float64(u.Resets.Sub(now)) {
		return time.Time{}
	}
	return now.Add(time.Duration(lasts)).Truncate(time.Second)
}

// periodPace returns the mean credits a nanosecond since counting began. A month's
// is taken over whole days, and a day's over whole hours, so that neither the first
// few calls nor a nightly batch pass for a steady flow.
func (u *Usage) periodPace(now time.Time) float64 {
	unit := time.Hour
	if u.Period == Month {
		unit *= 24
	}
	return float64(u.Used-u.Restored) / float64(max(now.Sub(u.Since)-1, 0).Truncate(unit)+unit)
}

// recentPace returns the credits a nanosecond of a flow that is still going on, or
// 0. A flow is extrapolated by at most a day, and only once it has used a twelfth
// of what is left. Its pace is the least over any span from a few minutes to that
// long, so a batch that has ended has none.
func (u *Usage) recentPace(now time.Time) (pace float64) {
	const (
		reach, furthest = 12, 24 * time.Hour
		shortest        = 2 * time.Minute  // of the spans, unless the count is younger
		youngest        = 10 * time.Second // of counts
	)
	left, spans := float64(u.Limit-u.Used), 0
	for i, s := range u.samples {
		span, used := now.Sub(time.UnixMilli(s.At)), float64(u.Used-s.Used)
		if span < shortest && (i < len(u.samples)-1 || span < youngest) {
			continue
		}
		if spans++; spans == 1 || used/float64(span) < pace {
			pace = used / float64(span)
		}
		if pace*float64(furthest) < left {
			break
		}
		if used*reach >= left {
			return pace
		}
	}
	return 0
}
