package dashboard

import (
	"context"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// readTimeout bounds the read of one engine's older days.
const readTimeout = 5 * time.Second

// A view is a snapshot with its charts, which all visitors share.
type view struct {
	*watch.Snapshot
	charts func() *quality.Charts
}

func newView(s *watch.Snapshot) *view {
	return &view{s, sync.OnceValue(func() *quality.Charts { return quality.NewCharts(s.Days, s.Time) })}
}

// history returns an engine with its days over w, and their charts. It reads
// Valkey only for days that are older than the verdicts need.
func (d *Dashboard) history(ctx context.Context, v *view, name string, w window) (watch.Engine, *quality.Charts, error) {
	e, known := v.Engine(name)
	oldest := dayStart(v.Time, quality.HistoryDays)
	if name == "" || v.Err != nil || known && !w.from.Before(oldest) {
		return e, v.charts(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	// The days before a chart's first give it its usual range.
	older, err := d.reader.Read(ctx, stats.Query{Engines: []string{name}, Last: oldest.Add(-1), Days: maxDays})
	if !known {
		e.Report = quality.Report{Engine: name, State: quality.InsufficientData}
		e.Calibration = quality.Calibration{Weight: 1, Reliability: 1, Health: 1, Trust: 1}
	}
	e.Days = append(older.Days, e.Days...)
	return e, quality.NewCharts(e.Days, v.Time), err
}

// points returns the part of an engine's signal that lies in w.
func (w window) points(charts *quality.Charts, engine string, signal quality.Signal) []quality.Point {
	series := charts.Daily
	switch w.step {
	case time.Minute:
		series = charts.Minutely
	case time.Hour:
		series = charts.Hourly
	}
	points := series(engine, signal)
	for len(points) > 0 && points[0].Start.Before(w.from) {
		points = points[1:]
	}
	return points
}

// minutes returns those of the days' minutes that lie in w.
func (w window) minutes(days []stats.Day) (minutes []stats.Minute) {
	for _, d := range days {
		if d.Detail == nil {
			continue
		}
		for _, m := range d.Detail.Minutes {
			if !m.Start.Before(w.from) && m.Start.Before(w.to) {
				minutes = append(minutes, m)
			}
		}
	}
	return minutes
}

// sum adds up the calls that lie in w, which is of minutes or of whole days.
func (w window) sum(days []stats.Day) (stats.Totals, *stats.Detail) {
	if w.step == time.Minute {
		var sum stats.Detail
		for _, m := range w.minutes(days) {
			sum.Add(&m.Counts)
		}
		return stats.Totals{Queries: sum.Calls()}, &sum
	}
	for len(days) > 0 && days[0].Start.Before(w.from) {
		days = days[1:]
	}
	return stats.Sum(days)
}
