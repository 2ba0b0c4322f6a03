package dashboard

import (
	"slices"
	"strings"

	"github.com/otelsearch/otelsearch/quality"
)

// A chart is a plot with axes, under the signal's value over the whole plot.
type chart struct {
	figure
	Degraded bool
	Note     string // why the signal has no verdict
	Plot     *plot
	X, Y     []tick
	Steps    []step
	Latest   string // the last step's text
}

// A step is the part of a chart that shows one point's numbers when it is chosen.
type step struct {
	Key             int64 // the same after a refresh, so that the choice stays
	At, Width, Text string
}

func newChart(r quality.Report, s quality.Signal, whole figure, p *plot) chart {
	c := chart{figure: whole, Plot: p, X: p.ticks()}
	c.Degraded = slices.ContainsFunc(r.Findings, func(f quality.Finding) bool { return f.Signal == s })
	for _, u := range r.Unjudged {
		if u.Signal == s {
			c.Note = u.Reason + "; it needs " + u.Needs()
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
		c.Latest = p.name(pt.Start) + ": " + s.Format(pt.Value)
		if pt.Judged {
			c.Latest += ", usually " + number(pt.Low) + " to " + number(pt.High)
		}
		at := p.position(pt.Start)
		c.Steps = append(c.Steps, step{pt.Start.Unix(), percent(at), percent(p.position(pt.Start.Add(p.step)) - at), c.Latest})
	}
	return c
}
