package quality

import (
	"math"
	"slices"
)

// A sample is one signal's value in one day or hour.
type sample struct {
	*period
	calls, value float64
	x            float64 // value on the gauge's scale, less shift
	shift        float64 // for an hour, the effect of its weekday
}

// A baseline is what is usual for one signal, on its gauge's scale.
type baseline struct {
	level  float64
	effect [maxSlots]float64 // of each weekday, or of each hour of the day
	spread float64           // the deviation of a sample of the usual size
	calls  float64           // that size
}

const maxSlots = 24

// A fitter learns baselines. It holds only scratch space.
type fitter struct {
	values []float64
	slots  [maxSlots][]float64
}

// fit learns from past samples, in ways that the odd incident among them
// hardly moves.
func (f *fitter) fit(past []sample, skewed bool) (b baseline) {
	b.calls = f.quantile(past, 0.5, func(s *sample) float64 { return s.calls })
	b.level = f.quantile(past, 0.5, func(s *sample) float64 { return s.x })

	for i := range f.slots {
		f.slots[i] = f.slots[i][:0]
	}
	for _, s := range past {
		f.slots[s.slot] = append(f.slots[s.slot], s.x-b.level)
	}
	for i, slot := range f.slots {
		b.effect[i] = cautiousMedian(slot)
	}
	// A sample of few calls is expected to miss by more.
	miss := func(s *sample) float64 {
		return (s.x - b.level - b.effect[s.slot]) * math.Sqrt(min(1, s.calls/b.calls))
	}

	// Medians are safe but noisy. Means of what lies near them are both safe and precise.
	near := 2.5 * f.quantile(past, 0.8, func(s *sample) float64 { return math.Abs(miss(s)) })
	for i, slot := range f.slots {
		if median := b.effect[i]; len(slot) > 1 {
			for _, x := range slot {
				b.effect[i] += clamp(x-median, near) / float64(len(slot))
			}
		}
	}
	var squares float64
	for i := range past {
		m, n := clamp(miss(&past[i]), near), float64(len(f.slots[past[i].slot]))
		if skewed {
			m = math.Sqrt2 * max(m, 0)
		}
		squares += m * m * n / max(n-1, 1)
	}
	b.spread = math.Sqrt(squares / float64(len(past)))

	// Keep only as much of each effect as noise does not explain.
	for i, e := range b.effect {
		if e != 0 {
			b.effect[i] *= max(0, 1-b.spread*b.spread/float64(len(f.slots[i]))/(e*e))
		}
	}

	// Spikes that come every few days are usual too, once there is enough
	// history to see them. Normal noise has its 98th percentile a little nearer.
	if len(past) >= 150 {
		b.spread = max(b.spread, f.quantile(past, 0.98, miss)/2.3)
	}
	return b
}

// cautiousMedian returns the middle value, or of two the one nearer to zero.
// One value alone is no evidence of a rhythm, and gives zero.
func cautiousMedian(v []float64) float64 {
	if len(v) < 2 {
		return 0
	}
	slices.Sort(v)
	return min(max(0, v[(len(v)-1)/2]), v[len(v)/2])
}

func clamp(x, limit float64) float64 { return min(max(x, -limit), limit) }

func (f *fitter) quantile(past []sample, q float64, of func(*sample) float64) float64 {
	f.values = f.values[:0]
	for i := range past {
		f.values = append(f.values, of(&past[i]))
	}
	return quantile(f.values, q)
}

// quantile reorders v, and selects in linear time: sorting would take most of
// a check's time.
func quantile(v []float64, q float64) float64 {
	k := min(int(q*float64(len(v))), len(v)-1)
	for lo, hi := 0, len(v)-1; lo < hi; {
		pivot, i, j := v[k], lo, hi
		for i <= j {
			for v[i] < pivot {
				i++
			}
			for v[j] > pivot {
				j--
			}
			if i <= j {
				v[i], v[j] = v[j], v[i]
				i, j = i+1, j-1
			}
		}
		if j < k {
			lo = i
		}
		if k < i {
			hi = j
		}
	}
	return v[k]
}
