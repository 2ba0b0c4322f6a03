package detect

import "github.com/otelsearch/otelsearch/quality/internal/timeline"

// learnWeekdays learns how weekends and working days differ from the level, and then
// how each weekday differs from its kind. Six weeks hold too few of any one weekday to
// show a mild rhythm.
func (b *Baseline) learnWeekdays(days []sample) {
	variance := b.dayVariance(days)
	var weekdays [7]slot
	for _, weekend := range [...]bool{false, true} {
		alike := make([]sample, 0, timeline.HistoryDays)
		for _, d := range days {
			if timeline.IsWeekend(d.Weekday) == weekend {
				alike = append(alike, d)
			}
		}
		// One weekend may have been an incident. But an engine that rested on its first
		// weekend is not silent on its second.
		factor := 1.0
		if len(alike) > 2 || len(alike) > 0 && b.gauge == &trafficGauge {
			factor = shrink(b.robustMean(alike)/b.Level, variance/float64(len(alike))/2)
		}
		for _, d := range alike {
			if b.weekday[d.Weekday] = factor - 1; factor != 0 {
				weekdays[d.Weekday].add(d.Value()/b.Level/factor, d.N)
			}
		}
	}
	for i, s := range weekdays {
		factor, _ := s.trimmed()
		if s.count == 1 && b.gauge == &trafficGauge {
			factor = min(s.low, 1) // as for one weekend
		}
		// Seven factors are tested at once, so each needs more evidence.
		b.weekday[i] = (1+b.weekday[i])*shrink(factor, 3*variance/s.count) - 1
	}
}

// dayVariance returns the variance of a day, as a multiple of the level. It goes
// by the difference from the day a week before, which no rhythm changes.
func (b *Baseline) dayVariance(days []sample) float64 {
	var latest [7]sample
	squares := make([]float64, 0, timeline.HistoryDays)
	for _, d := range days {
		if earlier := latest[d.Weekday]; earlier.N > 0 {
			squares = append(squares, square((d.Value()-earlier.Value())/b.Level)/2)
		}
		latest[d.Weekday] = d
	}
	return max(timeline.Median(squares)/square(madOfNormal), b.leastVariance(b.calls/float64(len(days))))
}

// learnHours learns each hour of the day that has been seen twice, by comparing
// hours with the whole of their day. The days are the sums of the samples.
func (b *Baseline) learnHours(samples, days []sample) {
	var hours [24]slot
	for _, s := range samples {
		for len(days) > 1 && !days[0].Holds(s.Period) {
			days = days[1:]
		}
		if s.Resolution == timeline.ByHour && days[0].Sum != 0 {
			hours[s.Hour].add(s.Value()/days[0].Value(), s.N)
		}
	}
	for i, s := range hours {
		factor, variance := s.trimmed()
		b.hour[i] = shrink(factor, max(variance, b.leastVariance(s.calls/s.count))/s.count) - 1
	}
}

// leastVariance returns the least variance of the mean of so many calls, as a
// multiple of the level. Without it a rare event that happens never to have come
// at some hour would be taken never to come then.
func (b *Baseline) leastVariance(calls float64) float64 {
	switch b.scale {
	case shareScale:
		return square(2*b.callNoise) * (1 - b.Level) / b.Level / calls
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

// trimmed returns the mean and variance of the factors without the highest and the
// lowest, so that one incident never makes a rhythm. Of two it returns the one nearer to 1.
func (s *slot) trimmed() (mean, variance float64) {
	switch s.count {
	case 0, 1:
		return 1, 0
	case 2:
		return clamp(1, s.low, s.high), square(s.high-s.low) / 2
	}
	mean = (s.sum - s.low - s.high) / (s.count - 2)
	return mean, (s.squares-square(s.low)-square(s.high))/(s.count-2) - mean*mean
}
