package quality

import (
	"maps"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// A history is one engine's days, earliest first.
type history struct {
	engine string
	days   []*stats.Day
}

// A fleet is every engine's history up to now.
type fleet struct {
	now     time.Time
	engines []*history // in order of name
}

func newFleet(days []stats.Day, now time.Time, keepDays, _ int) *fleet {
	f := &fleet{now: now}
	byName := map[string]*history{}
	for i := range days {
		d := &days[i]
		if !d.Start.Before(now) || d.Start.Before(now.AddDate(0, 0, -keepDays)) {
			continue
		}
		if byName[d.Engine] == nil {
			byName[d.Engine] = &history{engine: d.Engine}
		}
		byName[d.Engine].days = append(byName[d.Engine].days, d)
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		h := byName[name]
		slices.SortFunc(h.days, func(a, b *stats.Day) int { return a.Start.Compare(b.Start) })
		f.engines = append(f.engines, h)
	}
	return f
}

func (f *fleet) points(h *history, s Signal, hourly bool) (points []Point) {
	var total, count float64
	add := func(start time.Time, sum, calls float64) {
		if calls == 0 {
			return
		}
		p := Point{Start: start, Calls: int64(calls), Value: sum / calls}
		if len(points) >= 7 && calls >= 20 {
			g := signals[s].gauge
			p.Judged, p.Usual = true, total/count
			limit := g.material(p.Usual)
			p.Low, p.High = min(limit, 2*p.Usual-limit), max(limit, 2*p.Usual-limit)
			p.Degraded = g.to(p.Value) > g.to(limit)+3*g.noise(p.Usual)/10
		}
		if !p.Degraded {
			total, count = total+sum, count+calls
		}
		points = append(points, p)
	}
	for _, d := range h.days {
		if !hourly {
			sum, calls := s.ofDay(d)
			add(d.Start, sum, calls)
		} else if d.Detail != nil {
			for _, hour := range d.Detail.Hours {
				sum, calls := s.ofCounts(&hour.Counts)
				add(hour.Start, sum, calls)
			}
		}
	}
	return points
}

func (f *fleet) report(h *history) Report {
	r := Report{Engine: h.engine, State: InsufficientData, Findings: []Finding{}, Unjudged: []Unjudged{}}
	for _, s := range Signals() {
		for _, hourly := range []bool{true, false} {
			points := f.points(h, s, hourly)
			if len(points) == 0 || !points[len(points)-1].Judged {
				continue
			}
			r.State = Healthy
			if p := points[len(points)-1]; p.Degraded {
				text := s.Label() + " is " + s.Format(p.Value) + ", against a usual " + s.Format(p.Usual) + ", since " + p.Start.Format("2 Jan 15:04 MST") + "."
				r.Findings = append(r.Findings, Finding{s, p.Value, p.Usual, p.Start, text})
				break
			}
		}
	}
	if len(r.Findings) > 0 {
		r.State = Degraded
	}
	return r
}
