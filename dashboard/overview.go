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

// The six fields are enough for each of these.
var overviewSignals = []quality.Signal{quality.Traffic, quality.Unanswered, quality.Latency}

type overview struct {
	Headline string
	Tally    []count // of the conditions that some engine is in

	Filter         string
	Signals        []quality.Signal
	Rows           []row
	Page, Pages    int
	Previous, Next int // page numbers; zero for none
}

type count struct {
	Condition condition
	Engines   int64
}

type row struct {
	status
	Today    []figure
	Findings []finding
}

// A finding is shown beside its signal's course since before it began.
type finding struct {
	Text  string
	Spark *plot // nil while there is no course to draw
}

func newOverview(v *view, query url.Values) *overview {
	o := &overview{Filter: query.Get("q"), Signals: overviewSignals}
	wanted := strings.ToLower(strings.TrimSpace(o.Filter))
	var tally [numConditions]int64
	var shown []watch.Engine
	for _, r := range v.Reports {
		e, _ := v.Engine(r.Engine)
		tally[conditionOf(e)]++
		if strings.Contains(strings.ToLower(r.Engine), wanted) {
			shown = append(shown, e)
		}
	}
	slices.SortStableFunc(shown, func(a, b watch.Engine) int { return cmp.Compare(conditionOf(a), conditionOf(b)) })
	for c, n := range tally {
		if n > 0 {
			o.Tally = append(o.Tally, count{condition(c), n})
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

// headline names the worst that is known.
func headline(v *view, tally [numConditions]int64) string {
	switch {
	case len(v.Reports) == 0:
		return "No stats yet"
	case v.Stopped != nil:
		return "The stats have stopped"
	}
	for _, c := range []condition{down, resting, degraded} {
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
		f := signalFigure(signal, totals, detail)
		if signal == quality.Traffic && detail != nil && refused(&detail.Counts) > 0 {
			f.Note = "and " + printable.Count(refused(&detail.Counts)) + " refused"
		}
		r.Today = append(r.Today, f)
	}
	for _, f := range e.Report.Findings {
		r.Findings = append(r.Findings, finding{f.Text, spark(v, e, f)})
	}
	return r
}

// spark draws a finding over the shortest window that shows how it began.
func spark(v *view, e watch.Engine, f quality.Finding) (p *plot) {
	for _, w := range []window{lastMinutes(v.Time), lastDays(v.Time, 3), lastDays(v.Time, 14)} {
		points := w.points(v.charts(), e.Report.Engine, f.Signal)
		if len(points) < 2 {
			continue
		}
		p = newPlot(w, points)
		if f.Since.After(w.from) && p.Fault() != "" {
			break
		}
	}
	return p
}
