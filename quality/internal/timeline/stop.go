package timeline

import (
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

const (
	// exportLag is how far one sender's stats may be behind another's. A younger
	// period says nothing about silence.
	exportLag = 5 * time.Minute

	// missedCalls is how many calls of one engine a silence must usually hold for
	// the stats to count as stopped. Fewer tell sooner, and take more lulls for a stop.
	missedCalls = 50

	// busyCalls in the last five minutes, one a second, is more than traffic that is
	// ebbing into a night has left.
	busyCalls = 300
)

// Stopped returns when the stats of all engines ended, if they have been missing
// for longer than the usual traffic explains. Each engine's days are in order.
func Stopped(engines map[string][]*stats.Day, now time.Time) (since time.Time, stopped bool) {
	last, stray := lastStats(engines)
	if last.IsZero() || now.Sub(last) < exportLag {
		return last, false
	}
	for _, days := range engines {
		// Stray calls may be all that a slow day has, so far more must be missing.
		if h := New(days, last); len(h.Timeline) > 0 && h.callsMissed(last, now) >= missedCalls+10*stray {
			return last, true
		}
	}
	return last, false
}

// lastStats returns the end of the last minute, hour or day that has stats. Daily
// totals do not say when their calls came, so a day of them counts only if it has
// many. The others' calls after last are returned as stray.
func lastStats(engines map[string][]*stats.Day) (last time.Time, stray float64) {
	untimed := map[int64]float64{} // calls by the Unix time of their day's start
	var busiest float64
	var zone *time.Location
	for _, days := range engines {
		for _, d := range days {
			busiest, zone = max(busiest, float64(d.Queries)), d.Start.Location()
			if !detailed(d) || len(d.Detail.Hours) == 0 {
				untimed[d.Start.Unix()] += float64(d.Queries)
			}
			if end := endOfDetail(d.Detail); end.After(last) {
				last = end
			}
		}
	}
	for start, calls := range untimed {
		if end := nextDay(time.Unix(start, 0).In(zone)); end.After(last) && calls >= max(missedCalls, busiest/100) {
			last = end
		}
	}
	for start, calls := range untimed {
		if start >= last.Unix() {
			stray += calls
		}
	}
	return last, stray
}

// endOfDetail returns the end of d's last minute or hour, or zero.
func endOfDetail(d *stats.Detail) time.Time {
	if d == nil || len(d.Hours) == 0 {
		return time.Time{}
	}
	hour := d.Hours[len(d.Hours)-1].Start
	if n := len(d.Minutes); n > 0 && !d.Minutes[n-1].Start.Before(hour) {
		return d.Minutes[n-1].Start.Add(time.Minute)
	}
	return hour.Add(time.Hour)
}

// callsMissed returns the fewest calls that h would have had from its end to now.
// A time of day or a weekend that h has never seen may be quiet, and adds none.
func (h *History) callsMissed(end, now time.Time) (missed float64) {
	seen := false
	for from := end; from.Before(now) && from.Sub(end) < 14*Day; from = nextDay(from) {
		calls, known := h.usualCalls(from, min(nextDay(from).Sub(from), now.Sub(from)), end)
		missed, seen = missed+calls, seen || known && from.Equal(end)
	}
	// A night begins gradually or at a closing time, and a stop at once and at any time.
	// That tells them apart even on the first day.
	final := callsIn(h.Between(end.Add(-exportLag), end))
	if !seen && !isClosingTime(end) && len(h.By[ByMinute]) > 0 && final >= busyCalls && (h.steady() || now.Sub(end) >= time.Hour) {
		return max(missed, final)
	}
	return missed
}

// isClosingTime reports whether a schedule may have ended the day's calls at t: on the
// hour or half hour, from 15:00 until 03:00. The last calls may spill into one more minute.
func isClosingTime(t time.Time) bool {
	return t.Minute()%30 <= 1 && (t.Hour() >= 15 || t.Hour() < 3)
}

// usualCalls returns the fewest calls that a part of a day had on two earlier days
// before end: the same weekday or, for a working day without one, the days before.
func (h *History) usualCalls(from time.Time, length time.Duration, end time.Time) (least float64, known bool) {
	first := h.Timeline[0].Start
	for _, step := range [...]int{7, 1} {
		var calls []float64
		for back := step; len(calls) < 2; back += step {
			start := from.AddDate(0, 0, -back)
			if start.Before(first) && (step > 1 || len(calls) > 0 || !start.Add(length).After(first)) {
				break
			}
			if start.Before(end) && (step > 1 || !IsWeekend(start.Weekday()) || start.Sub(first) < 2*Day) {
				calls = append(calls, h.callsWithin(start, start.Add(length)))
			}
		}
		if len(calls) > 0 {
			return slices.Min(calls), true
		}
		if IsWeekend(from.Weekday()) {
			break
		}
	}
	return 0, false
}

// callsWithin returns the calls that surely fell between two times. Of a period
// that reaches beyond them it counts only as much as an even flow would give.
func (h *History) callsWithin(start, to time.Time) (calls float64) {
	for _, e := range h.Between(start, to) {
		outside := max(start.Sub(e.Start), 0) + max(e.End().Sub(to), 0)
		inside := 1 - float64(outside)/float64(e.Length)
		switch {
		case outside == 0:
			calls += e.Calls
		case e.Resolution == ByDay: // half of a day may be night
			calls += e.Calls * max(2*inside-1, 0)
		case h.steady() || len(h.By[ByMinute]) == 0:
			// If an hour beside e has no calls, traffic may have begun or ended at any time in e.
			before, after := h.Between(e.Start.Add(-time.Hour), e.Start), h.Between(e.Start.Add(time.Hour), e.Start.Add(2*time.Hour))
			calls += inside * min(callsIn(before), e.Calls, callsIn(after))
		}
	}
	return calls
}

// steady reports whether the minutes show calls without a lull up to their end:
// for half an hour, or for five minutes if that is the engine's whole life.
// Bursts, as from a scheduled job, do not.
func (h *History) steady() bool {
	minutes := h.By[ByMinute]
	for i := len(minutes) - 1; i > 0 && minutes[i].Start.Sub(minutes[i-1].Start) < exportLag; i-- {
		span := minutes[len(minutes)-1].Start.Sub(minutes[i-1].Start)
		if span >= 30*time.Minute || span >= exportLag && minutes[i-1] == h.Timeline[0] {
			return true
		}
	}
	return false
}
