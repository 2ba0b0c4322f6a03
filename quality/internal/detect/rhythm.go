package detect

import (
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// learnWeekdays sets a factor for weekends and one for working days, and then
// corrects it for each weekday that differs from its kind. Six weeks hold too few
// of any one weekday to show a mild rhythm.
func (l *learner) learnWeekdays(b *Baseline, days []Sample) {
	if b.level == 0 {
		return
	}
	variance := l.dayVariance(b, days)
	for _, weekend := range [...]bool{false, true} {
		l.alike = slices.DeleteFunc(append(l.alike[:0], days...), func(d Sample) bool { return timeline.IsWeekend(d.Weekday) != weekend })
		// One weekend may have been an incident. But an engine that rested on its first
		// weekend is not silent on its second.
		if len(l.alike) == 0 || len(l.alike) <= 2 && b.gauge != &trafficGauge {
			continue
		}
		kind := *b
		l.learnLevel(&kind, l.alike)
		factor := shrink(kind.level/b.level, variance/float64(len(l.alike))/2)
		for weekday := range time.Weekday(7) {
			if timeline.IsWeekend(weekday) == weekend {
				b.weekday[weekday] = factor
			}
		}
	}

	var slots [7]slot
	for _, d := range days {
		if usual := b.level * b.weekday[d.Weekday]; usual != 0 {
			slots[d.Weekday].add(d.Value()/usual, d.N)
		}
	}
	for i := range slots {
		// Seven factors are tested at once, so each needs more evidence.
		factor, _ := slots[i].middle()
		if b.gauge == &trafficGauge && slots[i].count == 1 {
			factor = min(slots[i].low, 1) // as for one weekend
		}
		b.weekday[i] *= shrink(factor, 3*variance/slots[i].count)
	}
}

// dayVariance returns the variance of a day, as a multiple of the level. It goes
// by the difference from the day a week before, which no rhythm changes.
func (l *learner) dayVariance(b *Baseline, days []Sample) float64 {
	var latest [7]*Sample
	l.values = l.values[:0]
	for i := range days {
		d := &days[i]
		if earlier := latest[d.Weekday]; earlier != nil {
			l.values = append(l.values, square((d.Value()-earlier.Value())/b.level)/2)
		}
		latest[d.Weekday] = d
	}
	least := b.factorVariance(timeline.Total(days).N / float64(len(days)))
	if len(l.values) == 0 {
		return least
	}
	return max(timeline.Median(l.values)/square(madOfNormal), least)
}

// learnHours sets the factor of each hour of the day that has been seen twice,
// by comparing hours with the other hours of their day.
func learnHours(b *Baseline, samples []Sample) {
	if b.level == 0 {
		return
	}
	var slots [timeline.WholeDay]slot
	for len(samples) > 0 {
		n := 1
		for n < len(samples) && samples[n].Date == samples[0].Date {
			n++
		}
		if ofDay := timeline.Total(samples[:n]); ofDay.Sum != 0 {
			scale := ofDay.N / ofDay.Sum
			for _, h := range samples[:n] {
				if h.Resolution == timeline.ByHour {
					slots[h.Hour].add(h.Value()*scale, h.N)
				}
			}
		}
		samples = samples[n:]
	}
	for i := range slots {
		factor, variance := slots[i].middle()
		b.hour[i] = shrink(factor, max(variance, b.factorVariance(slots[i].calls/slots[i].count))/slots[i].count)
	}
}

// factorVariance returns the least variance of the mean of so many calls, as a
// multiple of the level. Without it a rare event that happens never to have come
// at some hour would be taken never to come then.
func (b *Baseline) factorVariance(calls float64) float64 {
	switch b.scale {
	case shareScale:
		return square(2*b.callNoise) * (1 - b.level) / b.level / calls
	case rootScale:
		return square(2*b.callNoise) / calls
	default:
		return square(b.callNoise) / calls
	}
}

// shrink is a shrinkage estimator: it keeps as much of a factor's distance from 1
// as the factor's variance does not explain.
func shrink(factor, variance float64) float64 {
	if explained := 2 * variance / square(factor-1); explained < 1 {
		return 1 + (factor-1)*(1-explained*explained)
	}
	return 1
}

// A slot gathers the factors seen on one weekday, or in one hour of the day.
type slot struct{ count, calls, sum, squares, low, high float64 }

func (s *slot) add(factor, calls float64) {
	if s.count == 0 {
		s.low, s.high = factor, factor
	}
	s.low, s.high = min(s.low, factor), max(s.high, factor)
	s.count, s.calls, s.sum, s.squares = s.count+1, s.calls+calls, s.sum+factor, s.squares+factor*factor
}

// middle returns the trimmed mean and variance of the factors, without the highest
// and the lowest, so that one incident never makes a rhythm. Of two factors it
// returns the one nearer to 1.
func (s *slot) middle() (mean, variance float64) {
	switch {
	case s.count < 2:
		return 1, 0
	case s.count == 2:
		return clamp(1, s.low, s.high), square(s.high-s.low) / 2
	}
	mean = (s.sum - s.low - s.high) / (s.count - 2)
	return mean, max((s.squares-square(s.low)-square(s.high))/(s.count-2)-mean*mean, 0)
}
