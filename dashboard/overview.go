package dashboard

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/watch"
)

const rowsPerPage = 50

// The overview has these signals, because daily totals are enough for each.
var overviewSignals = []quality.Signal{quality.Traffic, quality.Unanswered, quality.Latency}

type overview struct {
	Headline string
	Tally    map[badge]int64 // engines
	Warnings []quality.Warning

	Filter         string
	Signals        []quality.Signal
	Rows           []row
	Page, Pages    int
	Previous, Next int // page numbers, which may be out of range
}

type row struct {
	status
	Today []figure
	Spark *plot // may be nil
}

func newOverview(s *watch.Snapshot, query url.Values) *overview {
	o := &overview{Filter: query.Get("q"), Signals: overviewSignals, Warnings: s.Warnings, Tally: map[badge]int64{}}
	wanted := strings.ToLower(strings.TrimSpace(o.Filter))
	var shown []watch.Engine
	for _, r := range s.Reports {
		e, _ := s.Engine(r.Engine)
		if o.Tally[badgeOf(e)]++; strings.Contains(strings.ToLower(r.Engine), wanted) {
			shown = append(shown, e)
		}
	}
	slices.SortStableFunc(shown, func(a, b watch.Engine) int { return cmp.Compare(badgeOf(a), badgeOf(b)) })
	o.Headline = headline(s, o.Tally)

	asked, _ := strconv.Atoi(query.Get("page"))
	o.Pages = max(1, (len(shown)+rowsPerPage-1)/rowsPerPage)
	o.Page = min(max(asked, 1), o.Pages)
	o.Previous, o.Next = o.Page-1, o.Page+1
	charts := sync.OnceValue(func() *quality.Charts { return quality.NewCharts(s.Days, s.Time) })
	for _, e := range shown[o.Previous*rowsPerPage : min(o.Page*rowsPerPage, len(shown))] {
		o.Rows = append(o.Rows, newRow(e, s.Time, charts))
	}
	return o
}

// headline names the worst state that any engine is in.
func headline(s *watch.Snapshot, tally map[badge]int64) string {
	if len(tally) == 0 {
		return "No stats yet"
	}
	switch worst := slices.Min(slices.Collect(maps.Keys(tally))); {
	case s.Stopped != nil:
		return "The stats have stopped"
	case worst == unjudged:
		return "No plain failure; more stats are needed to tell subtler faults"
	case worst == dailyOnly:
		return "No fault shows in the daily totals"
	case worst == healthy:
		return "No engine is degraded"
	case tally[worst] == 1:
		return "1 engine is " + worst.String()
	default:
		return printable.Count(tally[worst]) + " engines are " + worst.String()
	}
}

func newRow(e watch.Engine, now time.Time, charts func() *quality.Charts) row {
	r := row{status: newStatus(e, now)}
	totals, detail := lastDays(now, 1).sum(e.Days)
	for _, signal := range overviewSignals {
		r.Today = append(r.Today, signalFigure(signal, totals, detail))
	}
	if traffic := &r.Today[0]; detail != nil {
		if n := refused(&detail.Counts); n > 0 {
			traffic.Notes = append(traffic.Notes, "and "+printable.Count(n)+" refused")
		}
		if detail.Credits > 0 {
			traffic.Notes = append(traffic.Notes, printable.Plural(detail.Credits, "credit"))
		}
	}
	if i := r.Incident; i != nil && len(i.Findings) > 0 && !i.Down && !i.Operator { // the strip shows an outage
		r.Spark = spark(i, now, charts())
	}
	return r
}

// spark draws an incident's first signal since before the incident began. It
// returns nil if there is no line to draw.
func spark(incident *quality.Incident, now time.Time, charts *quality.Charts) *plot {
	// An engine with only daily totals has no hours.
	for _, w := range []window{periodOf(incident, now), lastDays(now, 14)} {
		if points := w.points(charts, incident.Engine, incident.Findings[0].Signal); len(points) > 1 {
			return newPlot(w, points)
		}
	}
	return nil
}
