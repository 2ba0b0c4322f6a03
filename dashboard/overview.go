package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/watch"
)

const rowsPerPage = 50

// The overview has these signals, because daily totals are enough for each.
var overviewSignals = []quality.Signal{quality.Traffic, quality.Unanswered, quality.Latency}

type overview struct {
	Headline string
	Tally    []count // of the badges that some engine has
	Warnings []quality.Warning

	Filter         string
	Signals        []quality.Signal
	Rows           []row
	Page, Pages    int
	Previous, Next int // page numbers; zero for none
}

type count struct {
	Badge   badge
	Engines int64
}

type row struct {
	status
	Today []figure
	Spark *plot // may be nil
}

func newOverview(v *view, query url.Values) *overview {
	o := &overview{Filter: query.Get("q"), Signals: overviewSignals, Warnings: v.Warnings}
	wanted := strings.ToLower(strings.TrimSpace(o.Filter))
	var tally [numBadges]int64
	var shown []watch.Engine
	for _, r := range v.Reports {
		e, _ := v.Engine(r.Engine)
		tally[badgeOf(e)]++
		if strings.Contains(strings.ToLower(r.Engine), wanted) {
			shown = append(shown, e)
		}
	}
	slices.SortStableFunc(shown, func(a, b watch.Engine) int { return cmp.Compare(badgeOf(a), badgeOf(b)) })
	for c, n := range tally {
		if n > 0 {
			o.Tally = append(o.Tally, count{badge(c), n})
		}
	}
	o.Headline = headline(v, tally)

	asked, _ := strconv.Atoi(query.Get("page"))
	o.Pages = max(1, (len(shown)+rowsPerPage-1)/rowsPerPage)
	o.Page = min(max(asked, 1), o.Pages)
	if o.Previous = o.Page - 1; o.Page < o.Pages {
		o.Next = o.Page + 1
	}
	for _, e := range shown[o.Previous*rowsPerPage : min(o.Page*rowsPerPage, len(shown))] {
		o.Rows = append(o.Rows, newRow(v, e))
	}
	return o
}

// headline names the worst state that any engine is in.
func headline(v *view, tally [numBadges]int64) string {
	switch {
	case len(v.Reports) == 0:
		return "No stats yet"
	case v.Stopped != nil:
		return "The stats have stopped"
	}
	for _, c := range []badge{down, degraded, paused} {
		if n := tally[c]; n == 1 {
			return "1 engine is " + c.String()
		} else if n > 1 {
			return fmt.Sprintf("%s engines are %s", printable.Count(n), c)
		}
	}
	switch {
	case tally[healthy] > 0:
		return "No engine is degraded"
	case tally[dailyOnly] > 0:
		return "No fault shows in the daily totals"
	default:
		return "No plain failure; more stats are needed to tell subtler faults"
	}
}

func newRow(v *view, e watch.Engine) row {
	r := row{status: newStatus(e, v.Time)}
	totals, detail := lastDays(v.Time, 1).sum(e.Days)
	for _, signal := range overviewSignals {
		r.Today = append(r.Today, signalFigure(signal, totals, detail))
	}
	if traffic := &r.Today[0]; detail != nil {
		if n := refused(&detail.Counts); n > 0 {
			traffic.Notes = append(traffic.Notes, "and "+printable.Count(n)+" refused")
		}
		if detail.Credits > 0 {
			traffic.Notes = append(traffic.Notes, plural(detail.Credits, "credit"))
		}
	}
	if i := r.Incident; i != nil && len(i.Findings) > 0 && !i.Down && !i.Operator { // the strip shows an outage
		r.Spark = spark(v, i)
	}
	return r
}

// spark draws an incident's first signal since before the incident began. It
// returns nil if there is no line to draw.
func spark(v *view, incident *quality.Incident) *plot {
	// An engine with only daily totals has no hours.
	for _, w := range []window{periodOf(incident, v.Time), lastDays(v.Time, 14)} {
		if points := w.points(v.charts(), incident.Engine, incident.Findings[0].Signal); len(points) > 1 {
			return newPlot(w, points)
		}
	}
	return nil
}
