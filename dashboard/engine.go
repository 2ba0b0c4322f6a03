package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/quality"
	"github.com/otelsearch/otelsearch/stats"
)

const (
	unknown       = "–"
	maxHourlyDays = 7 // longer ranges are charted by day
)

var ranges = []int{1, 7, 30, keptDays}

func parseRange(param string) (days int, ok bool) {
	days, err := strconv.Atoi(cmp.Or(param, "7"))
	return days, err == nil && days >= 1 && days <= keptDays
}

type enginePage struct {
	quality.Report
	Days    int
	Ranges  []int
	Hourly  bool
	Charts  []chart
	Unknown []string // the signals that have nothing to chart

	Totals, Outcomes []figure
	Queries, Covered int64 // in the range, and those of them that have detail
}

// A figure is a named number. Its Share, if any, is drawn as a bar.
type figure struct{ Name, Value, Share string }

// A chart is a plot with axes.
type chart struct {
	Signal   quality.Signal
	Degraded bool
	Note     string // why the signal has no verdict
	Plot     *plot
	X, Y     []tick
	Steps    []step
	Latest   string // the last step's text
}

// A step is the part of a chart that shows one point's numbers under a pointer.
type step struct{ At, Width, Text string }

func newEnginePage(s *snapshot, r quality.Report, days int) *enginePage {
	p := &enginePage{Report: r, Days: days, Ranges: ranges}
	w := lastDays(s.now, days)
	inRange := s.daysWhere(func(d *stats.Day) bool { return d.Engine == r.Engine && !d.Start.Before(w.from) })
	p.addFigures(stats.Sum(inRange))

	// Hours would hide most of the calls of an engine that another tracker counts.
	if hours := lastHours(s.now, 24*days); days <= maxHourlyDays && 2*p.Covered >= p.Queries &&
		len(s.points(hours, r.Engine, quality.Traffic)) > 0 {
		w, p.Hourly = hours, true
	}
	var faulty, rest []chart
	for _, signal := range quality.Signals() {
		switch c := newChart(r, signal, newPlot(w, s.points(w, r.Engine, signal))); {
		case c.Plot.Empty():
			p.Unknown = append(p.Unknown, strings.ToLower(signal.Label()))
		case c.Degraded:
			faulty = append(faulty, c)
		default:
			rest = append(rest, c)
		}
	}
	p.Charts = slices.Concat(faulty, rest)
	return p
}

func (p *enginePage) addFigures(t stats.Totals, d *stats.Detail) {
	p.Queries = t.Queries
	p.Totals = []figure{{Name: "Queries", Value: grouped(t.Queries)}}
	if t.Queries > 0 {
		p.Totals = append(p.Totals,
			figure{Name: "Error rate", Value: quality.Errors.Format(t.ErrorRate())},
			figure{Name: "Rate limited", Value: quality.RateLimited.Format(t.RateLimitRate())},
			figure{Name: "Score per query", Value: quality.Score.Format(t.AvgScore())},
			figure{Name: "Mean latency", Value: quality.Latency.Format(t.AvgLatencyMS())})
	}
	if d == nil {
		return
	}
	p.Covered = d.Calls()
	for _, rank := range [...]float64{50, 95, 99} {
		if took, ok := d.Percentile(rank); ok {
			ms := float64(took) / float64(time.Millisecond)
			p.Totals = append(p.Totals, figure{Name: fmt.Sprint("p", rank, " latency"), Value: quality.Latency.Format(ms)})
		}
	}
	outcome := func(name string, share float64) {
		p.Outcomes = append(p.Outcomes, figure{name, quality.Errors.Format(share), percent(min(share, 1))})
	}
	for i := range d.ByStatus {
		status := engine.Status(i)
		outcome(strings.ReplaceAll(status.String(), "_", " "), d.Share(status))
	}
	outcome("empty", d.EmptyShare())
	outcome("partial", d.PartialShare())
	outcome("off topic", d.OffTopicShare())
}

func newChart(r quality.Report, s quality.Signal, p *plot) chart {
	c := chart{Signal: s, Degraded: hasFinding(r, s), Plot: p, X: p.ticks()}
	for _, u := range r.Unjudged {
		if u.Signal == s {
			c.Note = u.Reason
		}
	}
	number := func(v float64) string {
		text, _, _ := strings.Cut(s.Format(v), " ") // the unit is in the readout
		return text
	}
	for _, at := range [...]float64{0, 0.5, 1} {
		c.Y = append(c.Y, tick{percent(at), number(p.high - at*(p.high-p.low))})
	}
	for _, pt := range p.points {
		text := p.name(pt.Start) + ": " + s.Format(pt.Value)
		if pt.Judged {
			text += ", usually " + number(pt.Low) + " to " + number(pt.High)
		}
		at := p.position(pt.Start)
		c.Steps = append(c.Steps, step{percent(at), percent(p.position(pt.Start.Add(p.step)) - at), text})
		c.Latest = text
	}
	return c
}

// grouped writes a count as 1,234,567.
func grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}
