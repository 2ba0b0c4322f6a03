package timeline

import (
	"maps"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

const (
	// exportLag is how far one sender's stats may be behind another's. A younger
	// period says nothing about silence.
	exportLag = 5 * time.Minute

	// paceCalls is how many calls an engine needs in an average period to set the pace.
	paceCalls = 20
)

// A Pace is how busy a fleet was in each day and hour, as a share of a typical
// day's calls. It stands for the time of day, a holiday, and the part of a period
// that has passed. A period without calls is a gap in the stats, and is left out.
type Pace [NumResolutions][]Sample

// NewPace takes the median over some engines' days, so that one engine's surge
// does not make the others look silent.
func NewPace(engines [][]*stats.Day, now time.Time) *Pace {
	type paces struct {
		Period
		shares []float64
	}
	seen := [NumResolutions]map[int64]*paces{ByHour: {}, ByDay: {}}
	var h History
	for _, days := range engines {
		h.Load(days, now)
		typical := h.typicalDay()
		for r := ByHour; r <= ByDay; r++ {
			if callsIn(h.By[r]) < paceCalls*float64(len(h.By[r])) {
				continue
			}
			for _, e := range h.By[r] {
				if e.Calls == 0 || now.Sub(e.Start) < exportLag {
					continue
				}
				key := e.Start.Unix()
				if seen[r][key] == nil {
					seen[r][key] = &paces{Period: e.Period}
				}
				seen[r][key].shares = append(seen[r][key].shares, e.Calls/typical)
			}
		}
	}

	var p Pace
	for r := ByHour; r <= ByDay; r++ {
		for _, key := range slices.Sorted(maps.Keys(seen[r])) {
			at := seen[r][key]
			at.Date = int32(at.Start.YearDay()) // the same for every engine
			passed := float64(min(now.Sub(at.Start), at.Length)) / float64(Day)
			share := min(Largest(at.shares, (len(at.shares)-1)/2), 2*passed)
			p[r] = append(p[r], Sample{&at.Period, Ratio{N: share}})
		}
	}
	return &p
}

// typicalDay returns the median of the calls on the days that have any.
func (h *History) typicalDay() float64 {
	calls := make([]float64, 0, HistoryDays+1)
	for _, e := range h.By[ByDay] {
		if e.Calls > 0 {
			calls = append(calls, e.Calls)
		}
	}
	if len(calls) == 0 {
		return 0
	}
	return Median(calls)
}

// ExtractTraffic fills x with the calls made per call that the pace predicts. A
// refused call counts as made. Minutes are left out, since a sender may put two
// minutes' calls into one. An engine of a chain has no series, since its traffic
// comes and goes with the health of the engines before it.
func (h *History) ExtractTraffic(p *Pace, x *Series) {
	x.Days, x.Timeline = x.Days[:0], x.Timeline[:0]
	typical := h.typicalDay()
	if typical == 0 || h.Chained {
		return
	}
	days, hours, hourPaces := h.By[ByDay], h.By[ByHour], p[ByHour]
	// traffic advances along the engine's own entries, to the one of a pace's period.
	traffic := func(pace Sample, own *[]*Entry) Sample {
		s := Sample{pace.Period, Ratio{0, pace.N * typical}}
		for ; len(*own) > 0 && !(*own)[0].Start.After(s.Start); *own = (*own)[1:] {
			if e := (*own)[0]; e.Start.Equal(s.Start) {
				s.Sum = e.Calls
			}
		}
		return s
	}
	for _, pace := range From(p[ByDay], days[0].Start) {
		whole, n := traffic(pace, &days), len(x.Timeline)
		x.Days = append(x.Days, whole)
		for hourPaces = From(hourPaces, whole.Start); len(hourPaces) > 0 && hourPaces[0].Date == whole.Date; hourPaces = hourPaces[1:] {
			x.Timeline = append(x.Timeline, traffic(hourPaces[0], &hours))
		}
		// Hours say nothing of silence when they lack many of the day's calls.
		if ofDay := x.Timeline[n:]; len(ofDay) == 0 || !covers(Total(ofDay).Sum, whole.Sum) {
			x.Timeline = append(x.Timeline[:n], whole)
		}
	}
}
