package dashboard

import (
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// points returns the part of an engine's signal that lies in w.
func (w window) points(charts *quality.Charts, engine string, signal quality.Signal) []quality.Point {
	series := charts.Daily
	switch w.step {
	case time.Minute:
		series = charts.Minutely
	case time.Hour:
		series = charts.Hourly
	}
	return slices.DeleteFunc(series(engine, signal), func(p quality.Point) bool { return p.Start.Before(w.from) })
}

// A tally is the counts of one minute, hour or day.
type tally = stats.Minute

// tallies returns the counts of each of w's steps that has any, earliest first.
func (w window) tallies(days []stats.Day) (all []tally) {
	for _, d := range w.overlapping(days) {
		switch {
		case d.Detail == nil:
		case w.step == time.Minute:
			all = append(all, d.Detail.Minutes...)
		case w.step == time.Hour:
			for _, h := range d.Detail.Hours {
				all = append(all, tally(h))
			}
		default:
			all = append(all, tally{Start: d.Start, Counts: d.Detail.Counts})
		}
	}
	return slices.DeleteFunc(all, func(t tally) bool { return t.Start.Before(w.from) || !t.Start.Before(w.to) })
}

// overlapping returns the days that overlap w.
func (w window) overlapping(days []stats.Day) []stats.Day {
	for first := dayStart(w.from, 1); len(days) > 0 && days[0].Start.Before(first); {
		days = days[1:]
	}
	return days
}

// sum adds up the calls that lie in w.
func (w window) sum(days []stats.Day) (stats.Totals, *stats.Detail) {
	if w.step != time.Minute {
		return stats.Sum(w.overlapping(days))
	}
	var sum stats.Detail
	for _, t := range w.tallies(days) {
		sum.Add(&t.Counts)
	}
	return stats.Totals{Queries: sum.Calls()}, &sum
}
