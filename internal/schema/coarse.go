package schema

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// ErrCoarse marks a histogram that is better left out than stored.
var ErrCoarse = errors.New("the buckets are too coarse to tell a percentile, so the calls are counted without one")

// A bucket's calls are stored as if they all took the time at its middle. These
// limits keep a percentile within about three times the truth; stricter ones
// would leave more senders without any.
const (
	maxFirstBound = 0.1   // seconds
	maxBoundRatio = 5     // between neighbours
	minFineBound  = 0.001 // seconds; the ratio matters from here
	maxFineBound  = 5     // to here, where nearly all answers lie
	maxMeanError  = 3     // as a factor
)

// CheckBounds reports why a histogram with these bounds cannot tell percentiles.
// The histograms of all statuses must be judged alike, or the percentiles would
// be those of the timeouts alone, so this looks at no counts.
func CheckBounds(bounds []float64) error {
	first := slices.IndexFunc(bounds, func(bound float64) bool { return bound > 0 })
	switch {
	case first < 0:
		return fmt.Errorf("%w: it has no bounds above zero", ErrCoarse)
	case bounds[first] > maxFirstBound:
		return fmt.Errorf("%w: its lowest bound above zero is %g s, as in an SDK's default bounds, which are meant for milliseconds", ErrCoarse, bounds[first])
	}
	for i := first + 1; i < len(bounds); i++ {
		if lower, upper := bounds[i-1], bounds[i]; upper > minFineBound && lower < maxFineBound && upper > maxBoundRatio*lower*(1+1e-9) {
			return fmt.Errorf("%w: one reaches from %g s to %g s", ErrCoarse, lower, upper)
		}
	}
	return nil
}

// CheckScale is CheckBounds for an exponential histogram.
func CheckScale(scale int32) error {
	if ratio := math.Exp2(math.Ldexp(1, -int(scale))); ratio > maxBoundRatio {
		return fmt.Errorf("%w: at scale %d, each bound is %g times the one before", ErrCoarse, scale, ratio)
	}
	return nil
}

// CheckMean reports a histogram whose calls lie far beyond its first or last
// bound. Its buckets then disagree with the sum of its calls' times.
func CheckMean(bounds []float64, counts []uint64, sum float64) error {
	if slices.Equal(bounds, Bounds[:]) {
		return nil
	}
	var calls, placed, lower float64
	for i, n := range counts {
		upper := lower
		if i < len(bounds) {
			upper = bounds[i]
		}
		calls, placed, lower = calls+float64(n), placed+float64(n)*(lower+upper)/2, upper
	}
	if calls == 0 {
		return nil
	}
	mean, placedMean := clampToStored(sum/calls), clampToStored(placed/calls)
	if max(mean/placedMean, placedMean/mean) > maxMeanError {
		return fmt.Errorf("%w: they put the mean at %.3g s, and the sum at %.3g s", ErrCoarse, placed/calls, sum/calls)
	}
	return nil
}

// clampToStored limits a latency to the range in which the stored buckets tell latencies apart.
func clampToStored(seconds float64) float64 {
	return min(max(seconds, Bounds[0]), Bounds[len(Bounds)-1])
}
