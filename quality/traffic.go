package quality

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

const (
	// paceSetters is how many of the busiest engines set the pace.
	paceSetters = 15

	// exportLag is how far one sender's stats may be behind another's. An hour
	// that is younger says nothing about silence.
	exportLag = 5 * time.Minute
)

// A pace is how busy a fleet was in each day and hour, as a share of a typical
// day's calls. It stands for the time of day, a holiday, and the part of a period
// that has passed. A period without calls is a gap in the stats, and is left out.
type pace [numResolutions][]sample

// newPace takes the median of the busiest engines, so that one engine's surge
// does not make the others look silent.
func newPace(engines map[string][]*stats.Day, names []string, now time.Time) *pace {
	queries := make(map[string]float64, len(names))
	for _, name := range names {
		for _, d := range within(engines[name], now) {
			queries[name] += float64(d.Queries)
		}
	}
	busiest := slices.SortedStableFunc(slices.Values(names), func(a, b string) int { return cmp.Compare(queries[b], queries[a]) })

	type paces struct {
		period
		shares []float64
	}
	seen := [numResolutions]map[int64]*paces{byHour: {}, byDay: {}}
	var h history
	for _, name := range busiest[:min(len(busiest), paceSetters)] {
		h.load(within(engines[name], now), now)
		typical := h.typicalDay()
		for r := byHour; r <= byDay; r++ {
			if callsIn(h.by[r]) < minCalls*float64(len(h.by[r])) {
				continue
			}
			for _, e := range h.by[r] {
				if e.calls() == 0 || now.Sub(e.start) < exportLag {
					continue
				}
				key := e.start.Unix()
				if seen[r][key] == nil {
					seen[r][key] = &paces{period: e.period}
				}
				seen[r][key].shares = append(seen[r][key].shares, e.calls()/typical)
			}
		}
	}

	var p pace
	for r := byHour; r <= byDay; r++ {
		for _, key := range slices.Sorted(maps.Keys(seen[r])) {
			at := seen[r][key]
			at.date = int32(at.start.YearDay()) // the same for every engine
			passed := float64(min(now.Sub(at.start), r.length())) / float64(day)
			share := min(largest(at.shares, (len(at.shares)-1)/2), 2*passed)
			p[r] = append(p[r], sample{&at.period, ratio{n: share}})
		}
	}
	return &p
}

// typicalDay returns the median of the calls on the days that have any.
func (h *history) typicalDay() float64 {
	calls := make([]float64, 0, HistoryDays+1)
	for _, e := range h.by[byDay] {
		if e.calls() > 0 {
			calls = append(calls, e.calls())
		}
	}
	if len(calls) == 0 {
		return 0
	}
	return median(calls)
}

// extractTraffic fills x with the calls made per call that the pace predicts. A
// refused call counts as made. Minutes are left out, since a sender may put
// two minutes' calls into one.
func (h *history) extractTraffic(p *pace, x *series) {
	x.days, x.timeline = x.days[:0], x.timeline[:0]
	typical := h.typicalDay()
	if typical == 0 {
		return
	}
	days, hours, hourPaces := h.by[byDay], h.by[byHour], p[byHour]
	// traffic moves along the engine's own entries, to the one of a pace's period.
	traffic := func(pace sample, own *[]*entry) sample {
		s := sample{pace.period, ratio{0, pace.n * typical}}
		for ; len(*own) > 0 && !(*own)[0].start.After(s.start); *own = (*own)[1:] {
			if e := (*own)[0]; e.start.Equal(s.start) {
				s.sum = e.calls()
			}
		}
		return s
	}
	for _, pace := range from(p[byDay], days[0].start) {
		whole, n := traffic(pace, &days), len(x.timeline)
		x.days = append(x.days, whole)
		for hourPaces = from(hourPaces, whole.start); len(hourPaces) > 0 && hourPaces[0].date == whole.date; hourPaces = hourPaces[1:] {
			x.timeline = append(x.timeline, traffic(hourPaces[0], &hours))
		}
		// Hours say nothing of silence when they lack many of the day's calls.
		if ofDay := x.timeline[n:]; len(ofDay) == 0 || !covers(total(ofDay).sum, whole.sum) {
			x.timeline = append(x.timeline[:n], whole)
		}
	}
}
