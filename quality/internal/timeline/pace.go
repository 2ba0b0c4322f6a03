package timeline

import (
	"slices"
	"time"
)

// paceCalls is how many calls an engine needs in an average period to set the pace.
const paceCalls = 20

// A Pace is how busy a fleet was in each day and hour: N is the share of a typical
// day's calls. It stands for the time of day, a holiday, and the part of a period
// that has passed. A period without calls is a gap in the stats, and is left out.
type Pace struct{ days, hours []Sample }

// NewPace returns the pace of some engines.
func NewPace(engines []*History, now time.Time) Pace {
	return Pace{paceBy(ByDay, engines, now), paceBy(ByHour, engines, now)}
}

// paceBy takes the median over the engines, so that one engine's surge does not
// make the others look silent.
func paceBy(r Resolution, engines []*History, now time.Time) (pace []Sample) {
	shares := map[int64][]float64{} // by the Unix time of their period's start
	for _, h := range engines {
		if callsIn(h.By[r]) < paceCalls*float64(len(h.By[r])) {
			continue
		}
		typical := h.typicalDay()
		for _, e := range h.By[r] {
			if start := e.Start.Unix(); e.Calls > 0 && now.Sub(e.Start) >= exportLag {
				if shares[start] == nil {
					pace = append(pace, Sample{Period: &e.Period})
				}
				shares[start] = append(shares[start], e.Calls/typical)
			}
		}
	}
	for i, p := range pace {
		seen, passed := shares[p.Start.Unix()], float64(min(now.Sub(p.Start), p.Length))/float64(Day)
		pace[i].N = min(Largest(seen, (len(seen)-1)/2), 2*passed)
	}
	slices.SortFunc(pace, func(a, b Sample) int { return a.Start.Compare(b.Start) })
	return pace
}

// typicalDay returns the median of the calls on the days that have any.
func (h *History) typicalDay() float64 {
	calls := make([]float64, 0, HistoryDays)
	for _, e := range h.By[ByDay] {
		if e.Calls > 0 {
			calls = append(calls, e.Calls)
		}
	}
	return Median(calls)
}

// Traffic returns the calls made per call that the pace predicts. A refused call
// counts as made. Minutes are left out, since a sender may put two minutes' calls
// into one. An engine of a chain has no samples, since its traffic comes and goes
// with the health of the engines before it.
func (h *History) Traffic(p Pace) (samples []Sample) {
	typical := h.typicalDay()
	if typical == 0 || h.Chained {
		return nil
	}
	samples = h.samples[Traffic][:0]
	for _, day := range From(p.days, h.Days[0].Start) {
		hours, first := During(h.By[ByHour], day.Period), len(samples)
		for _, hour := range During(p.hours, day.Period) {
			s := Sample{hour.Period, Ratio{N: hour.N * typical}}
			for end := hour.End(); len(hours) > 0 && hours[0].Start.Before(end); hours = hours[1:] {
				if !hours[0].Start.Before(hour.Start) {
					s.Sum += hours[0].Calls
				}
			}
			samples = append(samples, s)
		}
		// Hours say nothing of silence when they lack many of the day's calls.
		if calls := callsIn(During(h.By[ByDay], day.Period)); len(samples) == first || !covers(Total(samples[first:]).Sum, calls) {
			samples = append(samples[:first], Sample{day.Period, Ratio{calls, day.N * typical}})
		}
	}
	h.samples[Traffic] = samples
	return samples
}
