package quality

import (
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// missedCalls is how many calls of one engine a silence must usually hold for
// the stats to count as stopped. Fewer tell sooner, and take more lulls for a stop.
const missedCalls = 50

// stopOf returns nil unless the stats of all engines have been missing for longer
// than the fleet's usual traffic explains.
func stopOf(engines map[string][]*stats.Day, now time.Time) *Stop {
	var last time.Time
	for _, days := range engines {
		if len(days) > 0 {
			if end := lastStats(days[len(days)-1]); end.After(last) {
				last = end
			}
		}
	}
	if last.IsZero() || now.Sub(last) < exportLag {
		return nil
	}
	var h history
	for _, days := range engines {
		if h.load(within(days, last), last); len(h.timeline) > 0 && h.callsMissed(last, now) >= missedCalls {
			return &Stop{Since: last, Text: "No stats since " + last.Format(timeLayout) + "."}
		}
	}
	return nil
}

// lastStats returns the end of the last minute, hour or day of d that has stats.
func lastStats(d *stats.Day) time.Time {
	if d.Detail == nil || len(d.Detail.Hours) == 0 || !covers(float64(d.Detail.Calls()), float64(d.Queries)) {
		return d.Start.AddDate(0, 0, 1)
	}
	hour := d.Detail.Hours[len(d.Detail.Hours)-1].Start
	if minutes := d.Detail.Minutes; len(minutes) > 0 && !minutes[len(minutes)-1].Start.Before(hour) {
		return minutes[len(minutes)-1].Start.Add(time.Minute)
	}
	return hour.Add(time.Hour)
}

// callsMissed returns the fewest calls that h would have had from its end to now.
// It looks at the same time in the last two weeks or, for a younger engine, days.
func (h *history) callsMissed(end, now time.Time) float64 {
	first, silence := h.timeline[0].start, now.Sub(end)
	for _, cycle := range [...]int{7, 1} {
		least := -1.0
		for back := cycle; back <= 2*cycle; back += cycle {
			if start := end.AddDate(0, 0, -back); !start.Before(first) {
				if calls := h.callsWithin(start, start.Add(min(silence, time.Duration(cycle)*day))); least < 0 || calls < least {
					least = calls
				}
			}
		}
		if least >= 0 && (silence <= time.Duration(cycle)*day || least >= missedCalls) {
			return least
		}
	}
	// There is no earlier time to go by, or the silence has outlasted the cycle.
	if silence > day && end.Sub(first) < 7*day || silence > 7*day {
		return callsIn(h.between(end.Add(-silence), end))
	}
	switch {
	case h.steady():
		return callsIn(h.between(end.Add(-min(silence, time.Hour)), end))
	case silence >= time.Hour && len(h.by[byMinute]) > 0: // a night begins gradually, and a stop at once
		return callsIn(h.between(end.Add(-exportLag), end))
	default:
		return 0
	}
}

// callsWithin returns the calls that surely fell between two times. Of a period
// that reaches beyond them it counts only as much as an even flow would give.
func (h *history) callsWithin(start, to time.Time) (calls float64) {
	for _, e := range h.between(start, to) {
		end := e.end()
		outside := max(start.Sub(e.start), 0) + max(end.Sub(to), 0)
		inside := 1 - float64(outside)/float64(end.Sub(e.start))
		switch {
		case outside == 0:
			calls += e.calls()
		case e.resolution == byDay: // half of a day may be night
			calls += e.calls() * max(2*inside-1, 0)
		case h.steady() || len(h.by[byMinute]) == 0:
			calls += inside * min(h.callsNear(e, -time.Hour), e.calls(), h.callsNear(e, time.Hour))
		}
	}
	return calls
}

// callsNear returns the calls of the hour beside e. If there are none, traffic
// may have begun or ended at any time in e.
func (h *history) callsNear(e *entry, by time.Duration) float64 {
	return callsIn(h.between(e.start.Add(by), e.start.Add(by+time.Hour)))
}

// steady reports whether the minutes show calls without a lull up to their end:
// for half an hour, or for five minutes if that is the engine's whole life.
// Bursts, as from a scheduled job, do not.
func (h *history) steady() bool {
	minutes := h.by[byMinute]
	for i := len(minutes) - 1; i > 0 && minutes[i].start.Sub(minutes[i-1].start) < exportLag; i-- {
		span := minutes[len(minutes)-1].start.Sub(minutes[i-1].start)
		if span >= 30*time.Minute || span >= exportLag && minutes[i-1] == h.timeline[0] {
			return true
		}
	}
	return false
}
