package timeline

import "slices"

// A Sample is one figure in one period.
type Sample struct {
	*Period
	Ratio
}

// Samples returns a figure of the ordinary queries along the timeline, without the
// periods in which it is unknown. For Traffic, see [History.Traffic].
func (h *History) Samples(f Figure) []Sample {
	samples := make([]Sample, 0, len(h.Timeline))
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
	return samples
}

// Daily adds up each day's samples.
func Daily(samples []Sample) []Sample {
	days := make([]Sample, 0, HistoryDays+1)
	for _, s := range samples {
		if n := len(days); n == 0 || !days[n-1].Start.Equal(s.Day.Start) {
			days = append(days, Sample{Period: s.Day})
		}
		days[len(days)-1].Add(s.Ratio)
	}
	return days
}

// Total returns the samples as one.
func Total(samples []Sample) (sum Ratio) {
	for _, s := range samples {
		sum.Add(s.Ratio)
	}
	return sum
}

// Largest sorts v, and returns its greatest value after skipping so many, or 0 if v is empty.
func Largest(v []float64, skip int) float64 {
	if len(v) == 0 {
		return 0
	}
	slices.Sort(v)
	return v[len(v)-1-skip]
}

// Median sorts v, and returns its lower median.
func Median(v []float64) float64 { return Largest(v, len(v)/2) }

// Last returns the fewest of the latest samples that hold so many calls, or all of them.
func Last(samples []Sample, calls float64) []Sample {
	first := len(samples)
	for ; first > 0 && calls > 0; first-- {
		calls -= samples[first-1].N
	}
	return samples[first:]
}
