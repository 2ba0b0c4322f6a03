package detect

import (
	"math"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// A gauge says how to compare the values of one kind of figure. Its distances are
// on a variance-stabilizing scale, on which noise is about the same at any value.
type gauge struct {
	scale scale
	worse float64 // 1 if more is worse, and -1 if less is

	// limit returns the mildest value that is worth a finding, however certain.
	limit func(usual float64) float64

	// gross returns the mildest value that no rhythm explains. If it is nil, limit does.
	gross func(usual float64) float64

	// The least standard deviation that is assumed of one call, and from one day to the
	// next. They keep a short or lucky history from looking steadier than any
	// engine is. On the root scale they are for a usual value of 1.
	callNoise, dayNoise float64

	// beyondLuck is a rise that no lucky start explains, or zero if there is none.
	beyondLuck float64

	spiky bool // the figure has no bound, and the odd large value is usual
}

type scale uint8

const (
	shareScale scale = iota // the arcsine of the square root
	rootScale               // the square root, with the value's sign
	logScale                // the logarithm
)

var (
	shareGauge    = gauge{scale: shareScale, worse: 1, callNoise: 0.5, limit: shareLimit, gross: shareAbove(0.4)}
	offTopicGauge = gauge{scale: shareScale, worse: 1, callNoise: 0.5, limit: shareLimit, gross: shareAbove(0.4), beyondLuck: 0.2}
	failureGauge  = gauge{scale: shareScale, worse: 1, callNoise: 0.5, limit: shareLimit, gross: shareAbove(0.2), beyondLuck: 0.2}

	// The ten results of one query agree or disagree together, so each tells less than a call would.
	agreementGauge = gauge{
		scale: shareScale, worse: -1, callNoise: 1,
		limit: func(usual float64) float64 { return usual / 2 },
	}

	// yieldGauge is for results and scores, which can be negative. A root moves
	// half as far as its value, so the noises are 34% and 6%.
	yieldGauge = gauge{
		scale: rootScale, worse: -1, callNoise: 0.17, dayNoise: 0.03,
		limit: func(usual float64) float64 { return usual - max(0.18*math.Abs(usual), 0.001) },
		gross: func(usual float64) float64 { return usual - max(0.45*math.Abs(usual), 0.001) },
	}

	latencyGauge = gauge{
		scale: logScale, worse: 1, callNoise: 0.8, dayNoise: 0.12, spiky: true,
		limit: func(usual float64) float64 { return 1.5*usual + latencyJitter/2 },
		gross: func(usual float64) float64 { return 3*usual + latencyJitter },
	}

	// trafficGauge is for calls made per call expected.
	trafficGauge = gauge{
		scale: rootScale, worse: -1, callNoise: 0.6,
		limit: func(usual float64) float64 { return min(usual/10, usual-0.1) },
	}
)

var gauges = [...]*gauge{
	timeline.Traffic: &trafficGauge, timeline.Latency: &latencyGauge, timeline.Agreement: &agreementGauge,
	timeline.Results: &yieldGauge, timeline.Score: &yieldGauge,
	timeline.Empty: &shareGauge, timeline.Partial: &shareGauge, timeline.OffTopic: &offTopicGauge,
	timeline.Unanswered: &failureGauge, timeline.Errors: &failureGauge, timeline.Blocked: &failureGauge, timeline.RateLimited: &failureGauge,
}

func shareLimit(usual float64) float64 { return min(usual+0.05, (1+usual)/2) }

func shareAbove(rise float64) func(float64) float64 {
	return func(usual float64) float64 { return usual + rise }
}

const (
	// latencyJitter is added to milliseconds before they are compared, so that a
	// fast engine's jitter and the daily totals' truncation do not count.
	latencyJitter = 2

	// A usual share is taken to lie between these. Otherwise two failures of a
	// flawless engine would be proof of a fault, and one answer proof of its end.
	leastShare, mostShare = 0.02, 0.99
)

// residual returns how much worse r is than usual. It is for learning the
// noise, and is quick; [gauge.distance] is for testing.
func (g *gauge) residual(r ratio, usual float64) float64 {
	switch g.scale {
	case shareScale:
		// Anscombe's transform, with its 3/8, evens out the noise of small counts.
		weight := 1 / (r.N + 0.75)
		v, u := clamp((r.Sum+0.375)*weight, 0, 1), clamp((usual*r.N+0.375)*weight, 0, 1)
		return g.worse * (math.Sqrt(v*(1-u)) - math.Sqrt(u*(1-v)))
	case rootScale:
		return g.worse * (signedRoot(r.Value()) - signedRoot(usual))
	default:
		return math.Log((max(r.Value(), 0) + latencyJitter) / (max(usual, 0) + latencyJitter))
	}
}

// distance returns how much worse r is than usual. For a share it comes from
// the binomial likelihood ratio, which holds for a handful of calls too.
func (g *gauge) distance(r ratio, usual float64) float64 {
	if g.scale != shareScale {
		return g.residual(r, usual)
	}
	u := clamp(usual, leastShare, mostShare)
	excess := r.Sum - u*r.N
	// The continuity correction gives half a call the benefit of the doubt.
	v := clamp(u+math.Copysign(max(math.Abs(excess)-0.5, 0), excess)/r.N, 1e-12, 1-1e-12)
	divergence := v*math.Log(v/u) + (1-v)*math.Log((1-v)/(1-u))
	return g.worse * math.Copysign(math.Sqrt(max(divergence, 0)/2), excess)
}

// unit returns the factor of the gauge's least noises at a usual value.
func (g *gauge) unit(usual float64) float64 {
	if g.scale == rootScale {
		return math.Sqrt(math.Abs(usual))
	}
	return 1
}

func signedRoot(v float64) float64 { return math.Copysign(math.Sqrt(math.Abs(v)), v) }

func square(v float64) float64 { return v * v }

func clamp(v, low, high float64) float64 { return min(max(v, low), high) }
