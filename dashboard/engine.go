package dashboard

import (
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
	"github.com/otelsearch/otelsearch/watch"
)

// An enginePage is an engine's status, and then its history over Period.
type enginePage struct {
	status
	Period window
	Tabs   []link

	Incidents  []quality.Incident // latest first
	Lost       string             // in the whole period, in or out of incidents
	Charts     []chart
	Unknown    []string // the signals that have nothing to chart
	Breakdowns []breakdown

	Calls, Detailed int64 // Detailed of the Calls have more than daily totals
}

func newEnginePage(e watch.Engine, charts *quality.Charts, w window) *enginePage {
	p := &enginePage{status: newStatus(e, w.now), Incidents: incidentsSince(e.Report.Incidents, w.from)}
	for _, period := range periods(w.now) {
		p.Tabs = append(p.Tabs, link{period.Span(), period.url(p.Engine)})
	}

	totals, detail := w.sum(e.Days)
	p.Calls = totals.Queries
	if detail != nil {
		p.Detailed, p.Lost = detail.Calls(), lostText(&detail.Counts)
		p.Breakdowns = breakdowns(detail, w.overlapping(e.Days))
	}
	// Hours would hide most of the calls of an engine that another tracker counts.
	if w.step == time.Hour && (2*p.Detailed < p.Calls || len(w.points(charts, p.Engine, quality.Traffic)) == 0) {
		w.step = day
	}
	p.Period = w

	losses := map[int64]string{}
	for _, t := range w.tallies(e.Days) {
		losses[t.Start.Unix()] = lostText(&t.Counts)
	}
	var faulty, rest []chart
	for _, signal := range quality.Signals() {
		plot := newPlot(w, w.points(charts, p.Engine, signal))
		if len(plot.points) == 0 {
			p.Unknown = append(p.Unknown, strings.ToLower(signal.Label()))
		} else if c := newChart(e.Report, signal, signalFigure(signal, totals, detail), plot, losses); c.Degraded {
			faulty = append(faulty, c)
		} else {
			rest = append(rest, c)
		}
	}
	p.Charts = slices.Concat(faulty, rest)
	return p
}

// lostText says how many calls were lost or refused, and why. It is empty if none was.
func lostText(c *stats.Counts) string {
	var parts []string
	if lost, calls := quality.Lost(c); lost > 0 {
		parts = append(parts, printable.Count(lost)+" of "+printable.Plural(calls, "call")+" lost"+because(quality.MainReason(c)))
	}
	// Package quality leaves these out, since they say nothing of the engine.
	for _, cause := range [...]engine.Cause{engine.CauseRate, engine.CauseOverload} {
		if n := c.Refused[cause]; n > 0 {
			parts = append(parts, printable.Count(n)+" refused"+because(cause.String()))
		}
	}
	return strings.Join(parts, ", ")
}

// signalFigure gives a signal the name and value that it has in enginestats.
func signalFigure(s quality.Signal, totals stats.Totals, detail *stats.Detail) figure {
	f := figure{Name: s.Label(), Value: "–"}
	if value, known := s.OfTotals(totals, detail); known {
		f.Value = s.Format(value)
	}
	return f
}
