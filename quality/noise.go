package quality

import (
	"math"
	"slices"
)

const (
	// deviations is how many standard deviations a day must stray to be a fault.
	// Fewer find milder faults in noisy engines, and raise more false alarms.
	deviations = 3.0

	// spikeRoom is how many times wider spikes that come every few days can make a
	// range. More room silences a spiky engine, and hides a fault that keeps coming back.
	spikeRoom = 3

	// A period needs this many calls to show more than the gauge's least noise.
	callsForNoise = 10
)

// A noise is how far the periods of one resolution stray from usual.
type noise struct {
	variance float64 // of a period, times its calls
	calls    float64 // in a typical period
}

type noises [numResolutions]noise

// noNoise leaves only the least noise, which is the gauge's.
var noNoise noises

// beyond reports whether a distance is more than noise explains.
func (b *baseline) beyond(distance, calls float64, coarsest resolution) bool {
	// The first two tests are only quick ways to fail the last.
	return square(distance)*calls > square(deviations*b.unit(b.level)*b.callNoise) &&
		distance > b.margin(&noNoise, calls, coarsest) && distance > b.margin(b.noise(), calls, coarsest)
}

// margin returns how far the mean of so many calls may stray from usual. Each
// resolution from the minute up to coarsest adds the noise that the finer ones
// do not explain.
func (b *baseline) margin(noises *noises, calls float64, coarsest resolution) float64 {
	// A short stretch has more chances a day to stray, so it must stray further
	// to be as rare. These are the squares of the deviations that it is allowed.
	allowed := [numResolutions]float64{
		byMinute: deviations*deviations + 2*logMinutesPerDay,
		byHour:   deviations*deviations + 2*logHoursPerDay,
		byDay:    deviations * deviations * (1 + luck/max(b.days, luck)),
	}
	unit := b.unit(b.level)
	explained, finest := square(unit*b.callNoise), true
	chances := max(leastCalls/calls, 1)                                                    // and a few calls have more still
	total := (allowed[byMinute] + 2*math.Log(chances)) * explained * (1/calls + 1/b.calls) // the usual has sampling noise too
	for r := range coarsest + 1 {
		n := noises[r]
		if r == byDay {
			least := square(unit * b.dayNoise)
			total, explained = total+allowed[r]*least, explained+least*n.calls
		}
		if extra := n.variance - explained; extra > 0 {
			explained = n.variance
			if finest && calls < n.calls {
				// This may be the calls' own noise, which is greater for fewer of them.
				total += min(allowed[r]+2*math.Log(n.calls/calls), allowed[byMinute]) * extra / calls
			} else {
				total += allowed[r] * extra / max(calls, n.calls)
			}
		}
		finest = finest && n.calls == 0
	}
	return math.Sqrt(total)
}

const (
	logMinutesPerDay = 7.27
	logHoursPerDay   = 3.18

	// luck is the days of history at which the error in what they teach is as
	// great as the noise of a day.
	luck = 2
)

// spread returns the noise of the samples that are not outliers.
func (l *learner) spread(b *baseline, samples []sample) noise {
	near := l.measure(b, samples)
	var squares, kept float64
	for _, r := range l.residuals {
		if math.Abs(r) <= near {
			squares, kept = squares+r*r, kept+1
		}
	}
	for _, factor := range b.weekday {
		if factor != 1 { // it was fitted to these very samples
			kept--
		}
	}
	return noise{squares / max(kept-1, 1), total(samples).n / float64(len(samples))}
}

// jumps returns the noise of hours or minutes, from the differences between
// those of one day that lie two apart. An incident makes a jump only at its start
// and its end, however long it is, so a high percentile still leaves it out.
func (l *learner) jumps(b *baseline, timeline []sample, r resolution) noise {
	const lag, leastJumps = 2, 10
	l.alike = slices.DeleteFunc(append(l.alike[:0], timeline...), func(s sample) bool { return s.resolution != r })
	samples := l.alike
	calls := total(samples).n / float64(len(samples))
	if !(calls >= callsForNoise) {
		return noise{}
	}
	l.values, l.residuals = l.values[:0], l.residuals[:0]
	for i, s := range samples {
		residual := b.residual(s.ratio, b.usual(s.period))
		if l.residuals = append(l.residuals, residual); i >= lag && samples[i-lag].date == s.date {
			earlier := samples[i-lag].n
			l.values = append(l.values, square(residual-l.residuals[i-lag])*s.n*earlier/(s.n+earlier))
		}
	}
	if len(l.values) < leastJumps {
		return noise{}
	}
	// varianceBy returns the variance of normal noise whose jumps exceed so many
	// deviations once in so many, as these do.
	varianceBy := func(oneIn int, deviations float64) float64 {
		return largest(l.values, max(len(l.values)/oneIn, 2*lag)) / square(deviations)
	}
	variance := varianceBy(10, 1.645)
	if b.spiky {
		// Rare spikes count as two deviations, so that a fault must be well beyond them.
		variance = clamp(varianceBy(60, 2), variance, variance*square(spikeRoom))
	}
	return noise{variance, calls}
}
