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

	// callsForTails is how many calls periods need for their noise to include that
	// of rare calls, such as the one in a hundred that times out.
	callsForTails = 10

	// handful is the number of calls below which a stretch can start at so many
	// places that it has more chances to stray than a minute has.
	handful = 100

	// luckyDays is the history at which the error in what it teaches is as great
	// as the noise of a day.
	luckyDays = 2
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

// margin returns how far the mean of so many calls may stray from usual. It
// starts with the noise of single calls, as the minutes show it. Hours, and days
// if they are within coarsest, each add what the finer noise does not explain.
func (b *baseline) margin(noises *noises, calls float64, coarsest resolution) float64 {
	allowed := b.allowed(calls)
	unit := b.unit(b.level)
	explained := max(square(unit*b.callNoise), noises[byMinute].variance)
	total := allowed[byMinute] * explained * (1/calls + 1/b.calls) // the usual is a mean of calls too
	callsKnown := noises[byMinute].calls >= callsForTails
	for r := byHour; r <= coarsest; r++ {
		n := noises[r]
		if r == byDay {
			least := square(unit * b.dayNoise)
			total, explained = total+allowed[r]*least, explained+least*n.calls
		}
		extra := max(n.variance-explained, 0)
		if callsKnown || calls >= n.calls {
			total += allowed[r] * extra / max(calls, n.calls)
		} else {
			// It may be the calls' own noise. For a part of the period that is greater, and
			// counts its chances twice: once for more parts, and once for their longer tails.
			total += min(allowed[r]+2*forChances(n.calls/calls), allowed[byMinute]) * extra / calls
		}
		explained, callsKnown = explained+extra, callsKnown || n.calls >= callsForTails
	}
	return math.Sqrt(total)
}

// allowed returns the squares of the deviations by which each resolution's noise
// may move the mean of so many calls.
func (b *baseline) allowed(calls float64) [numResolutions]float64 {
	const once = deviations * deviations
	allowed := [numResolutions]float64{
		byMinute: once + forMinutes + forChances(max(handful/calls, 1)),
		byHour:   once + forHours,
		byDay:    once * (1 + luckyDays/max(b.days, luckyDays)), // a short history may have been lucky
	}
	if b.onlyDays {
		allowed[byDay] += forGrowingDay
	}
	return allowed
}

// forChances returns what to add to the square of the deviations, so that what
// has so many chances to stray does so as rarely as what has one.
func forChances(n float64) float64 { return 2 * math.Log(n) }

// These are the chances that a day holds. A day without hours is judged again and
// again as its totals grow, which comes to about three.
var forMinutes, forHours, forGrowingDay = forChances(24 * 60), forChances(24), forChances(3)

// spread returns the noise of the samples that are not outliers.
func (l *learner) spread(b *baseline, samples []sample) noise {
	near := l.measure(b, samples)
	var squares, kept float64
	for _, r := range l.residuals {
		if math.Abs(r) <= near {
			squares, kept = squares+r*r, kept+1
		}
	}
	// Each factor was fitted to these very samples, and so has hidden one's noise.
	factors := b.weekday
	slices.Sort(factors[:])
	fitted := float64(len(slices.Compact(factors[:])))
	return noise{squares / max(kept-fitted, 1), total(samples).n / float64(len(samples))}
}

// jumps returns the noise of hours or minutes, from the differences between
// those of one day that lie two apart. An incident makes a jump only at its start
// and its end, however long it is, so a high percentile still leaves it out.
func (l *learner) jumps(b *baseline, timeline []sample, r resolution) noise {
	const lag, leastJumps = 2, 10
	l.alike = slices.DeleteFunc(append(l.alike[:0], timeline...), func(s sample) bool { return s.resolution != r })
	samples := l.alike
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
	// The top tenth is left out. Of few jumps it is more, to hold an incident's.
	n := len(l.values)
	top := max(n/10, min(n/3, 4*lag))
	ifNormal := math.Sqrt2 * math.Erfinv(1-float64(top+1)/float64(n+1))
	variance := largest(l.values, top) / square(ifNormal)
	if b.spiky {
		// A jump that comes every few days counts as two deviations, so that a fault must be well beyond it.
		variance = clamp(largest(l.values, max(n/60, 2*lag))/square(2), variance, variance*square(spikeRoom))
	}
	return noise{variance, total(samples).n / float64(len(samples))}
}
