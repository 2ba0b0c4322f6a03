package dashboard

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

// A snapshot is the stats and the verdicts at one time. It never changes.
type snapshot struct {
	stats.Result
	now     time.Time
	reports []quality.Report // in order of name

	recentCharts, allCharts func() *quality.Charts
}

func newSnapshot(result stats.Result, now time.Time) *snapshot {
	s := &snapshot{Result: result, now: now, reports: quality.Check(result.Days, now)}
	s.allCharts = sync.OnceValue(func() *quality.Charts { return quality.NewCharts(s.Days, now) })
	s.recentCharts = sync.OnceValue(func() *quality.Charts {
		from := dayStart(now, quality.HistoryDays)
		return quality.NewCharts(s.daysWhere(func(d *stats.Day) bool { return !d.Start.Before(from) }), now)
	})
	return s
}

func (s *snapshot) daysWhere(keep func(*stats.Day) bool) (days []stats.Day) {
	for i := range s.Days {
		if keep(&s.Days[i]) {
			days = append(days, s.Days[i])
		}
	}
	return days
}

func (s *snapshot) report(engine string) (quality.Report, bool) {
	i, found := slices.BinarySearchFunc(s.reports, engine, func(r quality.Report, name string) int {
		return strings.Compare(r.Engine, name)
	})
	if !found {
		return quality.Report{}, false
	}
	return s.reports[i], true
}

// points returns the part of an engine's signal that lies in w.
func (s *snapshot) points(w window, engine string, signal quality.Signal) []quality.Point {
	charts := s.allCharts
	if w.to.Sub(w.from) <= (sparkDays+1)*day {
		charts = s.recentCharts // quicker, and the very history behind the verdicts
	}
	series := charts().Daily
	if w.hourly() {
		series = charts().Hourly
	}
	return slices.DeleteFunc(series(engine, signal), func(p quality.Point) bool { return p.Start.Before(w.from) })
}
