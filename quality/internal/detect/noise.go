package detect

import (
	"math"
	"slices"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// Noise is modelled as variance components. Calls vary around their minute's
// mean, hours around their day's, and days around the usual level. More calls
// average out the first component, but not an hour's or a day's.

const (
	// zScore is how many standard deviations a day must stray to be a fault. A lower
	// one finds milder faults in noisy engines, and raises more false alarms.
	zScore = 3.0

	// spikeRoom is the most by which recurring latency spikes multiply the standard
	// deviation. More silences a spiky engine, and hides a fault that keeps coming back.
	spikeRoom = 3

	// callsForTails is how many calls a period needs for its variance to include
	// rare calls, such as the one in a hundred that times out.
	callsForTails = 10

	// handful is the size below which a stretch of calls is tested more often than
	// once a minute, since it can start at any call.
	handful = 100

	// luckyDays is the length of history at which the standard error of the usual
	// level equals the noise of one day.
	luckyDays = 2
)

// A noise is how far the periods of one resolution stray from usual.
type noise struct {
	variance float64 // of a period's mean, times its calls
	calls    float64 // in a typical period
}

type noises [timeline.NumResolutions]noise

// leastNoise returns the least standard deviation that is assumed of one call.
func (b *Baseline) leastNoise() float64 { return b.unit(b.Level) * b.callNoise }

// beyond reports whether a mean of so many calls is significantly far from usual.
func (b *Baseline) beyond(distance, calls float64, coarsest timeline.Resolution) bool {
	// The first test follows from the second, and spares most figures the learning of their noise.
	return distance > b.margin(noises{}, calls, coarsest) && distance > b.margin(b.noise(), calls, coarsest)
}

// margin returns how far the mean of so many calls may stray from usual. It sums
// the variance components up to the coarsest, each times its squared z-score. A
// component is the variance at one resolution that the finer ones do not explain.
func (b *Baseline) margin(noises noises, calls float64, coarsest timeline.Resolution) float64 {
	z2 := b.squaredZScores(calls)
	explained := max(square(b.leastNoise()), noises[timeline.ByMinute].variance)
	total := z2[timeline.ByMinute] * explained * (1/calls + 1/b.calls) // the usual level is a mean of calls too
	tailsKnown := noises[timeline.ByMinute].calls >= callsForTails
	for r := timeline.ByHour; r <= coarsest; r++ {
		n := noises[r]
		if r == timeline.ByDay {
			least := square(b.unit(b.Level) * b.dayNoise)
			total, explained = total+z2[r]*least, explained+least*n.calls
		}
		component := max(n.variance-explained, 0)
		if tailsKnown || calls >= n.calls {
			total += z2[r] * component / max(calls, n.calls)
		} else {
			// The component may come from rare calls, and then weighs more in a part of the
			// period. The correction is doubled: for more parts, and for their heavier tails.
			total += min(z2[r]+2*bonferroni(n.calls/calls), z2[timeline.ByMinute]) * component / calls
		}
		explained, tailsKnown = explained+component, tailsKnown || n.calls >= callsForTails
	}
	return math.Sqrt(total)
}

// squaredZScores returns the squared critical z-score of each variance component,
// for a mean of so many calls. Minutes are tested 1,440 times a day, and hours 24 times.
func (b *Baseline) squaredZScores(calls float64) [timeline.NumResolutions]float64 {
	const daily = zScore * zScore
	days := daily * (1 + luckyDays/max(b.days, luckyDays)) // a short history may have been lucky
	if b.onlyDays {
		days += bonferroni(3) // a day is tested again as its totals grow, about three times independently
	}
	return [...]float64{daily + bonferroni(24*60*max(handful/calls, 1)), daily + bonferroni(24), days}
}

// bonferroni returns the Bonferroni correction to a squared z-score, with which
// n tests raise false alarms as rarely as one.
func bonferroni(n float64) float64 { return 2 * math.Log(n) }

// learnNoise learns from the days and the samples that made the baseline, and from all samples.
func (b *Baseline) learnNoise(f timeline.Figure, days, learned, all []sample) noises {
	minutes, hours := b.jumps(learned, timeline.ByMinute), b.jumps(learned, timeline.ByHour)
	if hours.calls > 0 {
		// An engine that has hours to learn from has its minutes only after them. The
		// hours bound the minutes' noise, or a fault that comes and goes would hide itself.
		minutes = b.jumps(all, timeline.ByMinute)
		minutes.variance = min(minutes.variance, 2*hours.variance)
	}
	if f.IsFailure() {
		minutes.variance = 0 // minutes in which failures cluster are incidents, however often they come
	}
	return noises{minutes, hours, b.spread(days)}
}

// spread returns the variance of the days that are not outliers.
func (b *Baseline) spread(days []sample) noise {
	kept, squares := slices.Collect(b.inliers(days, b.usual)), 0.0
	for _, d := range kept {
		squares += square(b.residual(d.Ratio, b.usual(d.Period))) * d.N
	}
	// Each weekday factor was fitted to these days, and costs a degree of freedom.
	fitted := len(slices.Compact(slices.Sorted(slices.Values(b.weekday[:]))))
	return noise{squares / float64(max(len(kept)-fitted, 1)), b.calls / float64(len(days))}
}

// jumps estimates the variance of hours or minutes from a high percentile of their
// squared differences at lag two, within each day. An incident makes a jump only
// at its start and its end, however long it is, so the percentile leaves it out.
func (b *Baseline) jumps(all []sample, r timeline.Resolution) noise {
	const lag, leastJumps = 2, 10
	samples := slices.DeleteFunc(slices.Clone(all), func(s sample) bool { return s.Resolution != r })
	var squares []float64
	for i := lag; i < len(samples); i++ {
		if from, to := samples[i-lag], samples[i]; from.Day.Start.Equal(to.Day.Start) {
			jump := b.residual(to.Ratio, b.usual(to.Period)) - b.residual(from.Ratio, b.usual(from.Period))
			squares = append(squares, square(jump)*from.N*to.N/(from.N+to.N))
		}
	}
	n := len(squares)
	if n < leastJumps {
		return noise{}
	}
	// The top tenth is left out. Of few jumps more are, to make room for one incident's.
	top := max(n/10, min(n/3, 4*lag))
	normalQuantile := math.Sqrt2 * math.Erfinv(1-float64(top+1)/float64(n+1))
	variance := timeline.Largest(squares, top) / square(normalQuantile)
	if b.spiky {
		// A jump that comes every few days counts as two standard deviations, so that
		// a fault must be well beyond it.
		variance = clamp(timeline.Largest(squares, max(n/60, 2*lag))/square(2), variance, variance*square(spikeRoom))
	}
	return noise{variance, timeline.Total(samples).N / float64(len(samples))}
}

// Range returns the usual value for a sample, and the values that it could have
// without being a fault by itself, on both sides.
func (b *Baseline) Range(x timeline.Sample) (usual, low, high float64) {
	usual, margin := b.usual(x.Period), b.margin(b.noise(), x.N, timeline.ByDay)
	least := math.Abs(b.limitFrom(x.Period, usual) + b.leeways[x.Period] - usual)
	// edge finds by bisection where the distance from usual reaches the margin.
	edge := func(side float64) float64 {
		near, far := least, 1000*(math.Abs(usual)+latencyJitter)
		for range 30 {
			middle := (near + far) / 2
			if side*b.worse*b.distance(ratio{Sum: (usual + side*middle) * x.N, N: x.N}, usual) > margin {
				far = middle
			} else {
				near = middle
			}
		}
		return usual + side*near
	}
	return usual, edge(-1), edge(1)
}
