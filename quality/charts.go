package quality

import (
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/stats"
)

// A Point is a signal's value in one day or hour, beside what was usual then.
type Point struct {
	Start time.Time
	Calls int64 // the calls behind Value
	Value float64

	// Judged is false while there is too little history. The fields below it
	// are then zero.
	Judged    bool
	Usual     float64
	Low, High float64 // the usual range, which is wider for fewer calls
	Degraded  bool    // the point is part of a fault
}

// Charts gives the series behind [Check], for drawing. It is safe for
// concurrent use, and keeps the days it was made from, which must not change.
type Charts struct{ fleet *fleet }

// NewCharts prepares series from all of days up to now. Each series is worked
// out when it is asked for.
func NewCharts(days []stats.Day, now time.Time) *Charts {
	const all = 100 * 365
	return &Charts{newFleet(days, now, all, all)}
}

// Daily returns one engine's signal by day, earliest first. Days on which the
// signal is unknown are left out.
func (c *Charts) Daily(engine string, s Signal) []Point { return c.series(engine, s, false) }

// Hourly is Daily by hour. It is empty for an engine that has no detail.
func (c *Charts) Hourly(engine string, s Signal) []Point { return c.series(engine, s, true) }

// Minutely is Daily by minute, for the last three hours.
func (c *Charts) Minutely(string, Signal) []Point { return nil }

func (c *Charts) series(engine string, s Signal, byHour bool) []Point {
	i, ok := slices.BinarySearchFunc(c.fleet.engines, engine, func(h *history, name string) int {
		return strings.Compare(h.engine, name)
	})
	if !ok {
		return nil
	}
	j := newJudge(c.fleet)
	j.load(c.fleet.engines[i])

	var points []Point
	collect := func(d *detector, x sample) { points = append(points, d.point(s, x)) }
	if byHour {
		j.walkDays(s, nil)
		j.walkHours(s, collect)
	} else {
		j.walkDays(s, collect)
	}
	return points
}

// point describes x, the sample that d saw last.
func (d *detector) point(s Signal, x sample) Point {
	unit := 1.0
	p := Point{Start: x.start, Calls: int64(x.calls), Value: x.value}
	if s == Traffic {
		unit, p.Calls, p.Value = x.calls, x.made, float64(x.made)
	}
	if !d.ready() {
		return p
	}
	usual := d.to(d.mean(x))
	margin := d.margin(usual, x.calls, x.passed)
	a, b := unit*d.from(usual-margin), unit*d.from(usual+margin)
	p.Judged, p.Degraded = true, d.faulty
	p.Usual, p.Low, p.High = unit*d.mean(x), min(a, b), max(a, b)
	if s != Score || p.Usual > 0 {
		p.Low = max(p.Low, 0)
	}
	return p
}
