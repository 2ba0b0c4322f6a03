package dashboard

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// A request waits for Valkey for readTimeout, so that a frozen Valkey is reported
// before the page's script gives up on this server. Once a read has failed,
// requests wait only for retryTimeout, so that the pages stay usable.
const (
	readTimeout  = 5 * time.Second
	retryTimeout = time.Second
)

var errSlow = errors.New("it does not answer in time")

// A view is a snapshot with its charts, which all visitors share.
type view struct {
	*watch.Snapshot
	charts func() *quality.Charts
}

// view returns the latest view, which is never nil. An error says why the view is
// out of date, or empty.
func (d *Dashboard) view(ctx context.Context) (*view, error) {
	// The first read has no timeout here: it is the longest, and nothing older can stand in.
	if last := d.watcher.Snapshot(); last.Err != nil || !last.Time.IsZero() {
		timeout := readTimeout
		if last.Err != nil {
			timeout = retryTimeout
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, errSlow)
		defer cancel()
	}
	s, err := d.watcher.Wait(ctx)
	if err != nil {
		s, err = d.watcher.Snapshot(), cmp.Or(context.Cause(ctx), err)
	}
	v := d.latest.Load()
	if v == nil || v.Snapshot != s {
		v = &view{s, sync.OnceValue(func() *quality.Charts { return quality.NewCharts(s.Days, s.Time) })}
		d.latest.Store(v)
	}
	return v, cmp.Or(s.Err, err)
}

// readBefore reads an engine's days before end. It reads more than any chart spans,
// because earlier days give a chart's first days their usual range.
func (d *Dashboard) readBefore(ctx context.Context, name string, end time.Time) ([]stats.Day, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	older, err := d.reader.Read(ctx, stats.Query{Engines: []string{name}, Last: end.Add(-1), Days: maxDays})
	return older.Days, err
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

// A tally is the counts of one minute, hour or day.
type tally struct {
	start time.Time
	*stats.Counts
}

// tallies returns the counts of each of w's steps that has any, earliest first.
func (w window) tallies(days []stats.Day) (tallies []tally) {
	add := func(start time.Time, c *stats.Counts) {
		if !start.Before(w.from) && start.Before(w.to) {
			tallies = append(tallies, tally{start, c})
		}
	}
	for _, d := range days {
		switch {
		case d.Detail == nil:
		case w.step == time.Minute:
			for i := range d.Detail.Minutes {
				add(d.Detail.Minutes[i].Start, &d.Detail.Minutes[i].Counts)
			}
		case w.step == time.Hour:
			for i := range d.Detail.Hours {
				add(d.Detail.Hours[i].Start, &d.Detail.Hours[i].Counts)
			}
		default:
			add(d.Start, &d.Detail.Counts)
		}
	}
	return tallies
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
		sum.Add(t.Counts)
	}
	return stats.Totals{Queries: sum.Calls()}, &sum
}
