package detect

import (
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// A young engine's rhythms are not learned yet, so its nights and weekends would look
// like faults. It is held to a gauge's limit only at hours in which it has done as usual
// on earlier days. At other hours, a change must be too gross to be a rhythm.

const (
	// youth is long enough to see two weekends, which a rhythm is learned from.
	youth = 14 * timeline.Day

	// firstHours are too close to the whole history to be another time of day.
	firstHours = 2 * time.Hour
)

// isYoung reports whether a minute or an hour is in the engine's youth.
func (e *Engine) isYoung(p *timeline.Period) bool {
	return p.Resolution != timeline.ByDay && p.Start.Sub(e.Timeline[0].Start) < youth
}

// leeways returns how far a baseline's limit moves in each period that may be a rhythm.
func (e *Engine) leeways(b *Baseline, samples []sample) map[*timeline.Period]float64 {
	born := e.Timeline[0].Start
	if b.gross == nil || e.Now.Sub(born) > youth+timeline.HourDays*timeline.Day {
		return nil
	}
	leeways := map[*timeline.Period]float64{}
	var earlier, soFar [hoursOfWeek]ratio
	for i, s := range samples {
		if !e.isYoung(s.Period) {
			continue
		}
		if i > 0 && s.Day != samples[i-1].Day {
			earlier = soFar
		}
		hour := hourOfWeek(s.Period)
		soFar[hour].Add(s.Ratio)
		seen, usual := earlier[hour], b.usual(s.Period)
		switch limit := b.limit(usual); {
		case s.Start.Sub(born) < firstHours:
		case seen.N < leastFaultCalls:
			leeways[s.Period] = b.gross(usual) - limit
		case b.worse*(seen.Value()-(usual+limit)/2) > 0:
			leeways[s.Period] = b.gross(seen.Value()) - limit
		}
	}
	return leeways
}

const hoursOfWeek = 7 * 24

// hourOfWeek numbers the hours so that those of all working days are alike. The weekend
// is from Friday noon to Monday noon, since users may be in any time zone.
func hourOfWeek(p *timeline.Period) int {
	day := p.Weekday
	if !timeline.IsWeekend(day) && (day != time.Friday || p.Hour < 12) && (day != time.Monday || p.Hour >= 12) {
		day = time.Wednesday
	}
	return 24*int(day) + p.Hour
}

// lastingLoss returns the running median of the share of calls lost in the five hours
// around a period. A bad night raises it, and a short outage does not.
func (e *Engine) lastingLoss(p *timeline.Period) float64 {
	var shares [5]float64
	for i := range shares {
		start := p.End().Add(time.Duration(i-3) * time.Hour)
		lost := timeline.Sum(e.Between(start, start.Add(time.Hour)), (*entry).Lost)
		shares[i] = lost.Sum / max(lost.N, 1)
	}
	return timeline.Median(shares[:])
}
