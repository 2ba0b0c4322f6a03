package quality

import "math"

// A gauge says how to compare the values of one kind of signal.
type gauge struct {
	// to maps a value to a scale on which noise is about even and more is
	// worse; from maps it back.
	to, from func(float64) float64

	// noise is the least deviation of one call, on that scale.
	noise func(usual float64) float64

	// material is the mildest value that is worth a finding, however certain.
	material func(usual float64) float64

	// skewed says that only bad misses tell the spread. Rare events miss far
	// on the good side whenever there happen to be none.
	skewed bool

	// grain, times the variance, is about one call's worth of change for the
	// worse. Without that leeway a few calls that all miss would look certain.
	grain float64

	// swing is how far the time of day may move the signal, in material changes.
	swing float64
}

var shareGauge = gauge{
	to: func(v float64) float64 { return math.Asin(math.Sqrt(min(max(v, 0), 1))) },
	from: func(x float64) float64 {
		sin := math.Sin(min(max(x, 0), math.Pi/2))
		return sin * sin
	},
	noise:    func(float64) float64 { return 0.55 },
	material: func(usual float64) float64 { return usual + 0.05 },
	skewed:   true,
	grain:    1.5,
}

// yieldGauge is for results and scores. Scores can be negative.
var yieldGauge = gauge{
	to:       negRoot,
	from:     negSquare,
	noise:    func(usual float64) float64 { return 0.2 * math.Sqrt(math.Abs(usual)) },
	material: func(usual float64) float64 { return usual - max(0.21*math.Abs(usual), 0.001) },
	grain:    -3,
	swing:    1,
}

// latencyGauge adds 2 ms, so that a fast engine's jitter and the six fields'
// truncation to whole milliseconds do not count.
var latencyGauge = gauge{
	to:       func(v float64) float64 { return math.Log(max(v, 0) + 2) },
	from:     func(x float64) float64 { return max(math.Exp(x)-2, 0) },
	noise:    func(float64) float64 { return 0.6 },
	material: func(usual float64) float64 { return 1.5*usual + 1 },
	swing:    0.5,
}

// trafficGauge is for calls made per call expected.
var trafficGauge = gauge{
	to:       negRoot,
	from:     negSquare,
	noise:    func(float64) float64 { return 0.6 },
	material: func(usual float64) float64 { return min(usual/10, usual-0.1) },
}

func negRoot(v float64) float64   { return -math.Copysign(math.Sqrt(math.Abs(v)), v) }
func negSquare(x float64) float64 { return -x * math.Abs(x) }
