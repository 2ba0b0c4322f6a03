package dashboard

import (
	"fmt"
	"html/template"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

type enginePage struct {
	status
	Findings []quality.Finding

	// The charts and the figures all span Period.
	Period  window
	Tabs    []tab
	Charts  []chart
	Unknown []string // the signals that have nothing to chart

	Percentiles, Outcomes, Reasons, Refusals []figure
	Calls, Detailed                          int64 // in the period, and those of them that have detail
}

type tab struct {
	Text    string
	URL     template.URL
	Current bool
}

// A figure is a named number. Its Share, if any, is drawn as a bar.
type figure struct{ Name, Value, Share, Note string }

// signalFigure gives a signal the name and value that it has in findings and in
// enginestats.
func signalFigure(s quality.Signal, totals stats.Totals, detail *stats.Detail) figure {
	f := figure{Name: s.Label(), Value: "–"}
	if value, known := s.OfTotals(totals, detail); known {
		f.Value = s.Format(value)
	}
	return f
}

func newEnginePage(e watch.Engine, charts *quality.Charts, w window, now time.Time) *enginePage {
	p := &enginePage{status: newStatus(e, now), Findings: e.Report.Findings}
	for _, period := range []window{lastMinutes(now), lastDays(now, 1), lastDays(now, 7), lastDays(now, 30), lastDays(now, maxDays)} {
		query := period.Query()
		query.Set("engine", p.Engine)
		p.Tabs = append(p.Tabs, tab{period.Span(), template.URL("?" + query.Encode()), period.Span() == w.Span()})
	}

	totals, detail := w.sum(e.Days)
	p.Calls = totals.Queries
	if detail != nil {
		p.addDetail(detail)
	}
	// Hours would hide most of the calls of an engine that another tracker counts.
	if w.step == time.Hour && (2*p.Detailed < p.Calls || len(w.points(charts, p.Engine, quality.Traffic)) == 0) {
		w.step = day
	}
	p.Period = w

	var faulty, rest []chart
	for _, signal := range quality.Signals() {
		plot := newPlot(w, w.points(charts, p.Engine, signal))
		if plot.Empty() {
			p.Unknown = append(p.Unknown, strings.ToLower(signal.Label()))
		} else if c := newChart(e.Report, signal, signalFigure(signal, totals, detail), plot); c.Degraded {
			faulty = append(faulty, c)
		} else {
			rest = append(rest, c)
		}
	}
	p.Charts = slices.Concat(faulty, rest)
	return p
}

func (p *enginePage) addDetail(d *stats.Detail) {
	p.Detailed = d.Calls()
	for _, rank := range [...]float64{50, 95, 99} {
		if took, ok := d.Percentile(rank); ok {
			ms := float64(took) / float64(time.Millisecond)
			p.Percentiles = append(p.Percentiles, figure{Name: fmt.Sprint("p", rank), Value: quality.Latency.Format(ms)})
		}
	}
	p.Outcomes = breakdown[engine.Status](d.ByStatus[:])
	p.Reasons = breakdown[engine.Reason](d.ByReason[:])
	p.Refusals = breakdown[engine.Cause](d.Refused[:])
}

// breakdown lists the counts that are not zero, under the names of their indexes.
func breakdown[E interface {
	~uint8
	fmt.Stringer
}](counts []int64) (figures []figure) {
	var sum float64
	for _, n := range counts {
		sum += float64(n)
	}
	for i, n := range counts {
		if n > 0 {
			figures = append(figures, figure{Name: words(E(i).String()), Value: printable.Count(n), Share: percent(float64(n) / sum)})
		}
	}
	return figures
}
