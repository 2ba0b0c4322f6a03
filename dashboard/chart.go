package dashboard

import (
	"slices"
	"strings"

	"github.com/otelsearch/otelsearch/quality"
)

// The readouts of these signals have a second line, with the step's lost calls.
var lossSignals = []quality.Signal{quality.Traffic, quality.Unanswered, quality.Errors, quality.Blocked, quality.RateLimited}

// A chart is a plot with axes, under the signal's value over the whole period.
type chart struct {
	figure
	Degraded bool
	Note     string // why the signal is not judged
	Plot     *plot
	X, Y     []tick
	Steps    []step
}

// A step is the part of a chart that shows one point's readout when it is chosen.
type step struct {
	Key         int64 // the same after a refresh, so that the choice stays
	At, Width   string
	Value, Lost string // the readout's two lines
}

// Latest returns the last step.
func (c chart) Latest() step { return c.Steps[len(c.Steps)-1] }

// newChart draws p. The losses are keyed by the Unix time of their step.
func newChart(r quality.Report, s quality.Signal, whole figure, p *plot, losses map[int64]string) chart {
	c := chart{figure: whole, Plot: p, X: p.ticks()}
	c.Degraded = slices.ContainsFunc(r.Findings, func(f quality.Finding) bool { return f.Signal == s })
	for _, u := range r.Unjudged {
		if u.Signal == s {
			c.Note = u.Why() + "; it needs " + u.Needs()
		}
	}
	number := func(v float64) string {
		text, _, _ := strings.Cut(s.Format(v), " ") // the readout has the unit once
		return text
	}
	label := compact
	if strings.HasSuffix(number(1), "%") {
		label = number
	}
	for _, y := range [...]float64{0, 0.5, 1} {
		c.Y = append(c.Y, tick{percent(y), label(p.high - y*(p.high-p.low))})
	}
	if !slices.Contains(lossSignals, s) {
		losses = nil
	}
	for _, pt := range p.points {
		value := p.name(pt.Start) + ": " + s.Format(pt.Value)
		if pt.Judged {
			value += ", usually " + number(pt.Low) + " to " + number(pt.High)
		}
		x := p.position(pt.Start)
		c.Steps = append(c.Steps, step{pt.Start.Unix(), percent(x), percent(p.position(pt.Start.Add(p.step)) - x), value, losses[pt.Start.Unix()]})
	}
	return c
}
