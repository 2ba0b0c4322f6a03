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
			at.date = at.start.YearDay() // the same for every engine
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
	x.timeline = x.timeline[:0]
	typical := h.typicalDay()
	for r := range x.by {
		x.by[r] = x.by[r][:0]
		own := h.by[r]
		if len(own) == 0 || typical == 0 {
			continue
		}
		for _, s := range p[r][len(before(p[r], own[0].start)):] {
			s.n *= typical
			for ; len(own) > 0 && !own[0].start.After(s.start); own = own[1:] {
				s.sum = 0
				if own[0].start.Equal(s.start) {
					s.sum = own[0].calls()
				}
			}
			x.by[r] = append(x.by[r], s)
		}
	}

	hours, kept := x.by[byHour], 0
	for _, d := range x.by[byDay] {
		hours = hours[len(before(hours, d.start)):]
		ofDay := before(hours, d.end())
		if len(ofDay) == 0 || !covers(total(ofDay).sum, d.sum) {
			x.timeline = append(x.timeline, d)
			continue
		}
		x.timeline = append(x.timeline, ofDay...)
		kept += copy(x.by[byHour][kept:], ofDay)
		hours = hours[len(ofDay):]
	}
	x.by[byHour] = x.by[byHour][:kept]
}
