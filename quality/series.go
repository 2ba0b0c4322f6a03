package quality

import (
	"slices"
	"time"
)

// A sample is one signal in one period.
type sample struct {
	*period
	ratio
}

// A series is one signal of a history, without the periods in which it is unknown.
type series struct{ days, timeline []sample }

// extract fills x with one of the history's signals.
func (h *history) extract(s Signal, x *series) {
	x.days, x.timeline = h.samples(s, h.by[byDay], x.days[:0]), x.timeline[:0]
	if len(x.days) > 0 || s != Agreement { // which most engines never have
		x.timeline = h.samples(s, h.timeline, x.timeline)
	}
}

func (h *history) samples(s Signal, entries []*entry, samples []sample) []sample {
	withEmpty := h.sixFields && (s == Results || s == Score)
	for _, e := range entries {
		r := e.tally[s]
		switch {
		case withEmpty:
			r.n = e.answers()
		case s == Latency && (e.answers() <= e.tally[Unanswered].sum || r.sum == 0 && e.day == nil):
			// How quickly an engine fails says nothing of how quickly it answers.
			continue
		}
		if r.n > 0 {
			samples = append(samples, sample{&e.period, r})
		}
	}
	return samples
}

func total(samples []sample) ratio {
	var sum, n float64
	for i := range samples {
		sum, n = sum+samples[i].sum, n+samples[i].n
	}
	return ratio{sum, n}
}

// from returns the samples that start at t or later.
func from(samples []sample, t time.Time) []sample {
	n, _ := slices.BinarySearchFunc(samples, t, func(s sample, t time.Time) int { return s.start.Compare(t) })
	return samples[n:]
}

// median reorders v.
func median(v []float64) float64 { return largest(v, len(v)/2) }

// largest returns the greatest value of v but for so many. It reorders v, and
// selects in linear time: sorting would take most of a check's time.
func largest(v []float64, butFor int) float64 {
	k := len(v) - 1 - butFor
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
