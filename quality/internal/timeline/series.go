package timeline

import (
	"slices"
	"time"
)

// A Sample is one figure in one period.
type Sample struct {
	*Period
	Ratio
}

// A Series is one figure of a history, by day and along the timeline, without
// the periods in which it is unknown.
type Series struct{ Days, Timeline []Sample }

// Extract fills x with a figure of the ordinary queries. For Traffic, see [History.ExtractTraffic].
func (h *History) Extract(f Figure, x *Series) {
	x.Days, x.Timeline = h.samples(f, h.By[ByDay], x.Days[:0]), x.Timeline[:0]
	if len(x.Days) > 0 || f != Agreement { // a shortcut, since most engines have no agreement
		x.Timeline = h.samples(f, h.Timeline, x.Timeline)
	}
}

func (h *History) samples(f Figure, entries []*Entry, samples []Sample) []Sample {
	withEmpty := h.TotalsOnly && (f == Results || f == Score)
	for _, e := range entries {
		r := e.Ordinary(f)
		switch {
		case withEmpty && r == e.Of[f]:
			r.N = e.Answers()
		case f == Latency && (e.Answers() <= e.Of[Unanswered].Sum || r.Sum == 0 && e.Resolution != ByDay):
			// How quickly an engine fails says nothing of how quickly it answers.
			continue
		}
		if r.N > 0 {
			samples = append(samples, Sample{&e.Period, r})
		}
	}
	return samples
}

// Without returns x less some periods of its timeline, which are taken out of
// their days too. The latest sample stays, to mark how far x reaches.
func (x *Series) Without(periods map[*Period]bool) *Series {
	if len(periods) == 0 {
		return x
	}
	var rest Series
	removed := map[int32]Ratio{}
	for i, s := range x.Timeline {
		if periods[s.Period] && i < len(x.Timeline)-1 {
			r := removed[s.Date]
			r.Add(s.Ratio)
			removed[s.Date] = r
		} else {
			rest.Timeline = append(rest.Timeline, s)
		}
	}
	for _, d := range x.Days {
		if d.Ratio = d.Minus(removed[d.Date]); d.N > 0 {
			rest.Days = append(rest.Days, d)
		}
	}
	return &rest
}

// Total returns the samples as one.
func Total(samples []Sample) (sum Ratio) {
	for i := range samples {
		sum.Add(samples[i].Ratio)
	}
	return sum
}

// From returns the samples that start at t or later.
func From(samples []Sample, t time.Time) []Sample {
	n, _ := slices.BinarySearchFunc(samples, t, func(s Sample, t time.Time) int { return s.Start.Compare(t) })
	return samples[n:]
}

// Before returns the samples that start before t.
func Before(samples []Sample, t time.Time) []Sample {
	return samples[:len(samples)-len(From(samples, t))]
}

// Median returns the lower median of v, which it reorders.
func Median(v []float64) float64 { return Largest(v, len(v)/2) }

// Largest returns the greatest value of v after skipping so many, and reorders v.
// It is Hoare's quickselect, since sorting would take most of a check's time.
func Largest(v []float64, skip int) float64 {
	k := len(v) - 1 - skip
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
