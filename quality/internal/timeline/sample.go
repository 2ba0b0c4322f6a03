package timeline

// A Sample is one figure in one period.
type Sample struct {
	*Period
	Ratio
}

// Samples returns a figure of the ordinary queries along the timeline, without the
// periods in which it is unknown. For Traffic, see [History.Traffic].
func (h *History) Samples(f Figure) []Sample {
	samples := h.samples[f][:0]
	for _, e := range h.Timeline {
		r := e.Ordinary(f)
		switch {
		case h.TotalsOnly && (f == Results || f == Score) && r == e.Of[f]:
			r.N = e.Answers() // totals count empty answers in, so every period must
		case f == Latency && (e.Answers() <= e.Of[Unanswered].Sum || r.Sum == 0 && e.Resolution != ByDay):
			continue // how quickly an engine fails says nothing of how quickly it answers
		}
		if r.N > 0 {
			samples = append(samples, Sample{&e.Period, r})
		}
	}
	h.samples[f] = samples
	return samples
}

// Daily adds up each day's samples.
func Daily(samples []Sample) []Sample {
	days := make([]Sample, 0, HistoryDays+1)
	for len(samples) > 0 {
		day, n := samples[0].Day, 1
		for n < len(samples) && day.Holds(samples[n].Period) {
			n++
		}
		days, samples = append(days, Sample{day, Total(samples[:n])}), samples[n:]
	}
	return days
}

// Total returns the samples as one.
func Total(samples []Sample) Ratio {
	var sum, n float64
	for _, s := range samples {
		sum, n = sum+s.Sum, n+s.N
	}
	return Ratio{sum, n}
}

// Largest returns the greatest of the values after skipping so many, or 0 if there are
// none. It is quickselect, since sorting would take an eighth of a check's time.
func Largest(values []float64, skip int) float64 {
	if len(values) == 0 {
		return 0
	}
	v, k := append(make([]float64, 0, HistoryDays), values...), len(values)-1-skip
	for low, high := 0, len(v)-1; low < high; {
		pivot, i, j := v[k], low, high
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
			low = i
		}
		if k < i {
			high = j
		}
	}
	return v[k]
}

// Median returns the lower median of v.
func Median(v []float64) float64 { return Largest(v, len(v)/2) }

// Last returns the fewest of the latest samples that hold so many calls, or all of them.
func Last(samples []Sample, calls float64) []Sample {
	first := len(samples)
	for ; first > 0 && calls > 0; first-- {
		calls -= samples[first-1].N
	}
	return samples[first:]
}
