package dashboard

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/otelsearch/otelsearch/quality"
)

const (
	sparkDays   = 14
	sparkHours  = 48
	rowsPerPage = 50
)

var (
	// The six fields are enough for each of these.
	overviewSignals = []quality.Signal{quality.Traffic, quality.Errors, quality.Results, quality.Latency}
	worstFirst      = []quality.State{quality.Degraded, quality.Healthy, quality.InsufficientData}
)

type overview struct {
	Engines, Degraded, Healthy, Unjudged int

	Filter         string
	Signals        []quality.Signal
	Rows           []row
	Page, Pages    int
	Previous, Next int // page numbers; zero for none
}

type row struct {
	Engine  string
	State   quality.State
	Cells   []cell
	Reasons []reason
}

// A cell is a signal today, and over the last days.
type cell struct {
	Signal   quality.Signal
	Today    string
	Degraded bool
	Spark    *plot
}

// A reason is a finding beside the signal's recent course.
type reason struct {
	quality.Finding
	Spark *plot
}

func newOverview(s *snapshot, query url.Values) *overview {
	o := &overview{Engines: len(s.reports), Filter: strings.TrimSpace(query.Get("q")), Signals: overviewSignals}
	var shown []quality.Report
	for _, r := range s.reports {
		switch r.State {
		case quality.Degraded:
			o.Degraded++
		case quality.Healthy:
			o.Healthy++
		default:
			o.Unjudged++
		}
		if strings.Contains(strings.ToLower(r.Engine), strings.ToLower(o.Filter)) {
			shown = append(shown, r)
		}
	}
	slices.SortStableFunc(shown, func(a, b quality.Report) int {
		return cmp.Compare(slices.Index(worstFirst, a.State), slices.Index(worstFirst, b.State))
	})

	asked, _ := strconv.Atoi(query.Get("page"))
	o.Pages = max(1, (len(shown)+rowsPerPage-1)/rowsPerPage)
	o.Page = min(max(asked, 1), o.Pages)
	if o.Previous = o.Page - 1; o.Page < o.Pages {
		o.Next = o.Page + 1
	}
	for _, r := range shown[o.Previous*rowsPerPage : min(o.Page*rowsPerPage, len(shown))] {
		o.Rows = append(o.Rows, newRow(s, r))
	}
	return o
}

func (o *overview) headline() string {
	switch {
	case o.Engines == 0:
		return "No stats yet"
	case o.Degraded == 1:
		return "1 engine is degraded"
	case o.Degraded > 1:
		return fmt.Sprintf("%d engines are degraded", o.Degraded)
	case o.Healthy == 0:
		return "Too little data to judge"
	default:
		return "No engine is degraded"
	}
}

func newRow(s *snapshot, r quality.Report) row {
	row := row{Engine: r.Engine, State: r.State}
	days, today := lastDays(s.now, sparkDays), dayStart(s.now, 1)
	for _, signal := range overviewSignals {
		points := s.points(days, r.Engine, signal)
		c := cell{Signal: signal, Today: unknown, Degraded: hasFinding(r, signal)}
		if n := len(points); n > 0 && points[n-1].Start.Equal(today) {
			c.Today = signal.Format(points[n-1].Value)
			if signal == quality.Traffic && !c.Degraded {
				points = points[:n-1] // an unfinished day would look like an outage
			}
		}
		c.Spark = newPlot(days, points)
		row.Cells = append(row.Cells, c)
	}
	for _, f := range r.Findings {
		w := lastHours(s.now, sparkHours)
		points := s.points(w, r.Engine, f.Signal)
		if !f.Since.After(w.from) || !slices.ContainsFunc(points, func(p quality.Point) bool { return p.Degraded }) {
			w, points = days, s.points(days, r.Engine, f.Signal) // the hours do not show where it began
		}
		row.Reasons = append(row.Reasons, reason{f, newPlot(w, points)})
	}
	return row
}

func hasFinding(r quality.Report, s quality.Signal) bool {
	return slices.ContainsFunc(r.Findings, func(f quality.Finding) bool { return f.Signal == s })
}
