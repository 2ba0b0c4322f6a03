package quality

import (
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/chart"
	"github.com/otelsearch/otelsearch/quality/internal/detect"
	"github.com/otelsearch/otelsearch/quality/internal/timeline"
	"github.com/otelsearch/otelsearch/stats"
)

// A Point is a signal's value in one minute, hour or day, beside what is usual for it.
type Point struct {
	Start time.Time
	Calls int64   // the calls behind Value
	Value float64 // as [Signal.Of] gives it

	// Judged is false while there is too little history, for traffic by the minute,
	// and for a backup's hard queries. The three fields below it are then zero.
	Judged    bool
	Usual     float64
	Low, High float64 // the usual range, which is wider for fewer calls

	// Degraded says that a finding on the signal covers some of the point's time.
	// One that still lasts covers every point from its Since on.
	Degraded bool
}

// Charts gives the series behind [Check], for drawing. It is safe for
// concurrent use, and keeps the days it was made from, which must not change.
type Charts struct{ fleet *detect.Fleet }

// NewCharts prepares series from all of days up to now. Each series is worked
// out when it is asked for.
func NewCharts(days []stats.Day, now time.Time) *Charts { return &Charts{detect.NewFleet(days, now)} }

// Daily returns one engine's signal by day, earliest first. Days on which the
// signal is unknown are left out.
func (c *Charts) Daily(engine string, s Signal) (all []Point) {
	for _, f := range c.fleet.Eras(engine) {
		all = append(all, points(f, engine, s, timeline.ByDay)...)
	}
	return all
}

// Hourly is Daily by hour, for the last [HourDays]. It is empty for an engine that has no detail.
func (c *Charts) Hourly(engine string, s Signal) []Point {
	return points(c.fleet, engine, s, timeline.ByHour)
}

// Minutely is Hourly by minute, for the last three hours.
func (c *Charts) Minutely(engine string, s Signal) []Point {
	return points(c.fleet, engine, s, timeline.ByMinute)
}

// Incidents returns r's incidents, preceded by its engine's from before the
// [HistoryDays] that a [Report] covers.
func (c *Charts) Incidents(r Report) (all []Incident) {
	eras := c.fleet.Eras(r.Engine)
	for _, f := range eras[:len(eras)-1] {
		then, _ := assessEngine(f.Engine(r.Engine), stats.Gate{})
		all = continued(all, then.Incidents)
	}
	return continued(all, r.Incidents)
}

// continued appends the incidents of the next HistoryDays to all. An incident that
// spans the edge between them is in both, and becomes one again.
func continued(all, next []Incident) []Incident {
	n := len(all)
	if n == 0 || len(next) == 0 || next[0].Start.Sub(all[n-1].End) >= timeline.Day { // at that age, only days are known
		return append(all, next...)
	}
	head, whole := all[n-1], next[0]
	whole.Start, whole.Lost, whole.Calls = head.Start, head.Lost+whole.Lost, head.Calls+whole.Calls
	whole.Down, whole.Text = whole.Down || head.Down && !whole.Open(), head.Text+" "+whole.Text
	return slices.Concat(all[:n-1], []Incident{whole}, next[1:])
}

func points(f *detect.Fleet, engine string, s Signal, r timeline.Resolution) (all []Point) {
	if s >= numSignals {
		return nil
	}
	for _, p := range chart.Points(f.Engine(engine), timeline.Figure(s), r) {
		all = append(all, Point(p))
	}
	return all
}
