package detect

import (
	"slices"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// learnWeekdays learns how weekends and working days differ from the level, and then
// how each weekday differs from its kind. Six weeks hold too few of any one weekday to
// show a mild rhythm.
func (b *Baseline) learnWeekdays(days []sample) {
	variance := b.dayVariance(days)
	kinds := map[bool][]sample{}
	var weekdays [7][]float64
	for _, d := range days {
		kinds[timeline.IsWeekend(d.Weekday)] = append(kinds[timeline.IsWeekend(d.Weekday)], d)
	}
	for _, alike := range kinds {
		// One weekend may have been an incident. But an engine that rested on its first
		// weekend is not silent on its second.
		factor := 1.0
		if len(alike) > 2 || b.gauge == &trafficGauge {
			factor = shrink(b.robustMean(alike)/b.Level, variance/float64(len(alike))/2)
		}
		for _, d := range alike {
			if b.weekday[d.Weekday] = factor - 1; factor != 0 {
				weekdays[d.Weekday] = append(weekdays[d.Weekday], d.Value()/b.Level/factor)
			}
		}
	}
	for i, factors := range weekdays {
		factor, _ := trimmed(factors)
		if len(factors) == 1 && b.gauge == &trafficGauge {
			factor = min(factors[0], 1) // as for one weekend
		}
		// Seven factors are tested at once, so each needs more evidence.
		b.weekday[i] = (1+b.weekday[i])*shrink(factor, 3*variance/float64(len(factors))) - 1
	}
}

// dayVariance returns the variance of a day, as a multiple of the level. It goes
// by the difference from the day a week before, which no rhythm changes.
func (b *Baseline) dayVariance(days []sample) float64 {
	var latest [7]sample
	var squares []float64
	for _, d := range days {
		if earlier := latest[d.Weekday]; earlier.N > 0 {
			squares = append(squares, square((d.Value()-earlier.Value())/b.Level)/2)
		}
		latest[d.Weekday] = d
	}
	return max(timeline.Median(squares)/square(madOfNormal), b.leastVariance(b.calls/float64(len(days))))
}

// learnHours learns each hour of the day that has been seen twice, by comparing
// hours with the whole of their day.
func (b *Baseline) learnHours(samples []sample) {
	var factors [24][]float64
	var calls [24]float64
	for _, day := range timeline.Daily(samples) {
		for ; len(samples) > 0 && samples[0].Midnight.Equal(day.Start); samples = samples[1:] {
			if s := samples[0]; s.Resolution == timeline.ByHour && day.Sum != 0 {
				factors[s.Hour], calls[s.Hour] = append(factors[s.Hour], s.Value()/day.Value()), calls[s.Hour]+s.N
			}
		}
	}
	for i := range factors {
		n := float64(len(factors[i]))
		factor, variance := trimmed(factors[i])
		b.hour[i] = shrink(factor, max(variance, b.leastVariance(calls[i]/n))/n) - 1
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

// trimmed returns the mean and variance of some factors without the highest and the
// lowest, so that one incident never makes a rhythm. Of two it returns the one nearer to 1.
func trimmed(factors []float64) (mean, variance float64) {
	slices.Sort(factors)
	switch len(factors) {
	case 0, 1:
		return 1, 0
	case 2:
		return clamp(1, factors[0], factors[1]), square(factors[1]-factors[0]) / 2
	}
	var sum, squares float64
	for _, f := range factors[1 : len(factors)-1] {
		sum, squares = sum+f, squares+f*f
	}
	n := float64(len(factors) - 2)
	return sum / n, squares/n - square(sum/n)
}
