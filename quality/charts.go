package quality

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// A Point is a signal's value in one minute, hour or day, beside what is usual for it.
type Point struct {
	Start time.Time
	Calls int64   // the calls behind Value
	Value float64 // as [Signal.Of] gives it

	// Judged is false while there is too little history, and for traffic by the
	// minute. The three fields below it are then zero.
	Judged    bool
	Usual     float64
	Low, High float64 // the usual range, which is wider for fewer calls

	// Degraded says that a fault covers some of the point's time. One that a
	// [Report] has as a finding covers every point from its Since on.
	Degraded bool
}

// Charts gives the series behind [Check], for drawing. It is safe for
// concurrent use, and keeps the days it was made from, which must not change.
type Charts struct {
	fleet   *fleet
	reports func() []Report
}

// NewCharts prepares series from all of days up to now. Each series is worked
// out when it is asked for.
func NewCharts(days []stats.Day, now time.Time) *Charts {
	f := newFleet(days, now)
	return &Charts{f, sync.OnceValue(func() []Report { return f.assess().Reports })}
}

// Daily returns one engine's signal by day, earliest first. Days on which the
// signal is unknown are left out.
func (c *Charts) Daily(engine string, s Signal) []Point {
	// Days too old for a verdict now are judged as they stood when they were the latest.
	var points []Point
	days := c.fleet.engines[engine]
	for f := c.fleet; len(days) > 0 && days[0].Start.Before(f.now); f = f.at(f.now.Add(-HistoryDays * day)) {
		points = append(c.points(f, engine, s, byDay), points...)
	}
	return points
}

// Hourly is Daily by hour, for the last [HourDays]. It is empty for an engine that has no detail.
func (c *Charts) Hourly(engine string, s Signal) []Point { return c.points(c.fleet, engine, s, byHour) }

// Minutely is Hourly by minute, for the last three hours.
func (c *Charts) Minutely(engine string, s Signal) []Point {
	return c.points(c.fleet, engine, s, byMinute)
}

func (c *Charts) points(f *fleet, engine string, s Signal, r resolution) []Point {
	if s >= numSignals {
		return nil
	}
	j := f.judge()
	defer j.release()
	j.load(within(f.engines[engine], f.now), f.now)
	v := j.verdict(s)
	if s == Agreement && len(v.episodes) > 0 && !c.blamed(engine) {
		v.episodes = slices.DeleteFunc(v.episodes, func(e episode) bool { return e.lasts(f.now) })
	}

	var points []Point
	for _, e := range j.by[r] {
		if value, known := e.figure(s); known {
			p := Point{Start: e.start, Calls: int64(e.behind(s)), Value: value, Degraded: v.covers(&e.period, f.now)}
			if v.baseline != nil && s != Traffic {
				p.setRange(v.baseline, s, sample{&e.period, ratio{n: e.behind(s)}}, f.now)
			}
			points = append(points, p)
		}
	}
	if s == Traffic {
		points = j.judgeTraffic(points, &v, r)
	}
	return points
}

// judgeTraffic sets the points' ranges from the calls that were expected, and
// adds a point for each period of silence.
func (j *judge) judgeTraffic(points []Point, v *verdict, r resolution) []Point {
	samples := j.series.timeline
	if r == byDay {
		samples = j.series.days
	}
	for _, x := range samples {
		if x.resolution != r {
			continue
		}
		i, found := slices.BinarySearchFunc(points, x.start, func(p Point, t time.Time) int { return p.Start.Compare(t) })
		if !found {
			points = slices.Insert(points, i, Point{Start: x.start, Degraded: v.covers(x.period, j.now)})
		}
		if p := &points[i]; v.baseline != nil {
			p.setRange(v.baseline, Traffic, x, j.now)
			p.Usual, p.Low, p.High = p.Usual*x.n, p.Low*x.n, p.High*x.n
		}
	}
	return points
}

// blamed reports whether a fall in agreement is the engine's own, which takes the whole fleet to tell.
func (c *Charts) blamed(engine string) bool {
	i, found := slices.BinarySearch(c.fleet.names, engine)
	return found && slices.ContainsFunc(c.reports()[i].Findings, func(f Finding) bool { return f.Signal == Agreement })
}

func (v *verdict) covers(p *period, now time.Time) bool {
	return slices.ContainsFunc(v.episodes, func(e episode) bool {
		return p.end().After(e.Since) && (e.lasts(now) || p.start.Before(e.last.end()))
	})
}

// setRange sets the values that x could have without being a fault by itself,
// and those as far on the good side.
func (p *Point) setRange(b *baseline, s Signal, x sample, now time.Time) {
	usual, margin := b.usual(x.period), b.margin(b.noise(), x.n, byDay)
	least := math.Abs(b.limitFrom(x.period, usual, now) - usual)
	// edge finds by bisection where the distance from usual reaches the margin.
	edge := func(side float64) float64 {
		near, far := least, 1000*(math.Abs(usual)+latencyJitter)
		for range 30 {
			middle := (near + far) / 2
			if side*b.worse*b.distance(ratio{(usual + side*middle) * x.n, x.n}, usual) > margin {
				far = middle
			} else {
				near = middle
			}
		}
		return usual + side*near
	}
	p.Judged, p.Usual, p.Low, p.High = true, usual, edge(-1), edge(1)
	if s != Score || usual > 0 {
		p.Low = max(p.Low, 0)
	}
	if b.scale == shareScale {
		p.High = min(p.High, 1)
	}
}
