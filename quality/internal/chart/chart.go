// Package chart turns one figure of an engine into points for drawing.
package chart

import (
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/detect"
	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// A Point has the fields of quality.Point, which describes them.
type Point struct {
	Start            time.Time
	Calls            int64
	Value            float64
	Judged           bool
	Usual, Low, High float64
	Degraded         bool
}

// Points returns a figure at one resolution, without the periods in which it is unknown.
func Points(e *detect.Engine, f timeline.Figure, r timeline.Resolution) (points []Point) {
	result := e.Examine(f)
	degraded := func(p *timeline.Period) bool {
		return slices.ContainsFunc(result.Episodes, func(e detect.Episode) bool { return e.Kind != detect.Paused && e.Covers(p) })
	}
	for _, entry := range e.By[r] {
		shown := entry.Shown(f)
		if shown.N <= 0 {
			continue
		}
		p := Point{Start: entry.Start, Calls: int64(shown.N), Value: shown.Value(), Degraded: degraded(&entry.Period)}
		if f == timeline.Traffic {
			p.Calls = int64(shown.Sum)
		} else if entry.Ordinary(f).N >= 0.9*entry.Of[f].N { // the usual range is not for hard queries
			p.setRange(result.Baseline, f, timeline.Sample{Period: &entry.Period, Ratio: shown})
		}
		points = append(points, p)
	}
	if f != timeline.Traffic {
		return points
	}

	// Traffic's range comes from the calls that were expected, and silence has points too.
	expected := result.Samples
	if r == timeline.ByDay {
		expected = timeline.Daily(expected)
	}
	for _, x := range expected {
		if x.Resolution != r {
			continue
		}
		i, found := slices.BinarySearchFunc(points, x.Start, func(p Point, t time.Time) int { return p.Start.Compare(t) })
		if !found {
			points = slices.Insert(points, i, Point{Start: x.Start, Degraded: degraded(x.Period)})
		}
		points[i].setRange(result.Baseline, f, x)
	}
	return points
}

func (p *Point) setRange(b *detect.Baseline, f timeline.Figure, x timeline.Sample) {
	if p.Judged = b != nil; !p.Judged {
		return
	}
	p.Usual, p.Low, p.High = b.Range(x)
	if f != timeline.Score || p.Usual > 0 {
		p.Low = max(p.Low, 0)
	}
	if f.IsShare() {
		p.High = min(p.High, 1)
	} else if f == timeline.Traffic {
		p.Usual, p.Low, p.High = p.Usual*x.N, p.Low*x.N, p.High*x.N
	}
}
