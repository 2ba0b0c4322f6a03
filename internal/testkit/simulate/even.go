package simulate

import "math"

// A source gives the random numbers of calls. ExpFloat64, the gap to the next call,
// is drawn once between any two calls.
type source interface {
	Float64() float64
	NormFloat64() float64
	ExpFloat64() float64
}

// An evenSource spaces calls evenly, and takes each call's numbers from one point of
// a low-discrepancy (Kronecker) sequence. Any run of calls is then close to its
// profile, with none of the streaks that chance brings.
type evenSource struct {
	call, draw int
}

// strides has an irrational step for each number that one call draws.
var strides = [...]float64{math.Phi, math.Sqrt2, math.Sqrt(3), math.Sqrt(7), math.Sqrt(11), math.Sqrt(13), math.Sqrt(19), math.Sqrt(23)}

func (s *evenSource) Float64() float64 {
	x := float64(s.call) * strides[s.draw]
	s.draw++
	return x - math.Floor(x)
}

func (s *evenSource) NormFloat64() float64 { return math.Sqrt2 * math.Erfinv(2*s.Float64()-1) }

func (s *evenSource) ExpFloat64() float64 {
	s.call, s.draw = s.call+1, 0
	return 1
}
