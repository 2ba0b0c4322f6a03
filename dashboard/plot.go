package dashboard

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/quality"
)

// plotSize is the width and height of a plot's coordinates. The page stretches
// them to fit.
const plotSize = 1000

// A plot is a signal drawn over a window, as SVG paths. Drawing needs at least one point.
type plot struct {
	window
	points    []quality.Point
	low, high float64 // the ends of the value axis
}

// A tick is a label on an axis.
type tick struct{ At, Text string }

func newPlot(w window, points []quality.Point) *plot {
	p := &plot{window: w, points: points}
	var rangeHigh float64
	for _, pt := range points {
		p.low, p.high = min(p.low, pt.Value, pt.Usual), max(p.high, pt.Value, pt.Usual)
		if pt.Judged {
			rangeHigh = max(rangeHigh, pt.High)
		}
	}
	// The usual range of a step with few calls is very wide, and must not flatten the line.
	if p.high > 0 {
		rangeHigh = min(rangeHigh, 2*p.high)
	}
	p.high = max(p.high, rangeHigh)
	p.low, p.high = 0-roundUp(-p.low), roundUp(p.high) // "0-" avoids a negative zero
	if p.low == p.high {
		p.high = 1
	}
	return p
}

// roundUp returns a round number of at least v, whose half is round too.
func roundUp(v float64) float64 {
	if v <= 0 {
		return 0
	}
	unit := math.Pow10(int(math.Floor(math.Log10(v))))
	for _, n := range [...]float64{1, 1.2, 1.6, 2, 3, 4, 5, 6, 8} {
		if v <= n*unit {
			return n * unit
		}
	}
	return 10 * unit
}

// Line returns the path of the values. Each point is in the middle of its step,
// and the line breaks where steps are missing.
func (p *plot) Line() string { return p.line(p.runs(func(quality.Point) bool { return true })...) }

// Fault returns the part of Line that is degraded.
func (p *plot) Fault() string {
	return p.line(p.runs(func(pt quality.Point) bool { return pt.Degraded })...)
}

// Latest returns the latest point, and Dot its path.
func (p *plot) Latest() quality.Point { return p.points[len(p.points)-1] }
func (p *plot) Dot() string           { return p.line([]quality.Point{p.Latest()}) }

func (p *plot) line(runs ...[]quality.Point) string {
	var path strings.Builder
	for _, run := range runs {
		path.WriteString("M")
		for _, pt := range run {
			path.WriteString(p.xy(pt.Start.Add(p.step/2), pt.Value))
		}
		path.WriteString("h0") // a lone point shows as a dot
	}
	return path.String()
}

// Band returns the outline of the usual range.
func (p *plot) Band() (path string) {
	for _, run := range p.runs(func(pt quality.Point) bool { return pt.Judged }) {
		var top, bottom []string
		add := func(pt quality.Point, into time.Duration) {
			top, bottom = append(top, p.xy(pt.Start.Add(into), pt.High)), append(bottom, p.xy(pt.Start.Add(into), pt.Low))
		}
		add(run[0], 0)
		for _, pt := range run {
			add(pt, p.step/2)
		}
		add(run[len(run)-1], p.step)
		slices.Reverse(bottom)
		path += "M" + strings.Join(slices.Concat(top, bottom), "") + "Z"
	}
	return path
}

// runs splits the points that keep accepts wherever a step is missing.
func (p *plot) runs(keep func(quality.Point) bool) (runs [][]quality.Point) {
	start := 0
	for i, pt := range p.points {
		if !keep(pt) {
			start = i + 1
		} else if i+1 == len(p.points) || !keep(p.points[i+1]) || p.points[i+1].Start.Sub(pt.Start) > p.step*3/2 {
			runs, start = append(runs, p.points[start:i+1]), i+1
		}
	}
	return runs
}

func (p *plot) xy(t time.Time, v float64) string {
	y := min(max((p.high-v)/(p.high-p.low), 0), 1)
	return fmt.Sprintf("%d,%d ", int(plotSize*p.position(t)+0.5), int(plotSize*y+0.5))
}
