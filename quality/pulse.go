package quality

import (
	"maps"
	"slices"
	"time"
)

// A pulse works out a fleet's beats from its engines' calls, one engine at a time.
type pulse struct {
	byStart map[int64]*paces

	current []*paces // the current engine's periods
	calls   []float64
	scratch []float64
}

// paces holds each busy engine's calls in one period, as a share of its median.
type paces struct {
	start  time.Time
	shares []float64
}

func (p *pulse) add(start time.Time, calls int64) {
	at := p.byStart[start.Unix()]
	if at == nil {
		if p.byStart == nil {
			p.byStart = map[int64]*paces{}
		}
		at = &paces{start: start}
		p.byStart[start.Unix()] = at
	}
	p.current, p.calls = append(p.current, at), append(p.calls, float64(calls))
}

// endEngine returns the median of the calls added since it was last called.
func (p *pulse) endEngine() (median float64) {
	if len(p.calls) > 0 {
		p.scratch = append(p.scratch[:0], p.calls...)
		median = quantile(p.scratch, 0.5)
	}
	if median >= minCalls {
		for i, at := range p.current {
			at.shares = append(at.shares, p.calls[i]/median)
		}
	}
	p.current, p.calls = p.current[:0], p.calls[:0]
	return median
}

// beats returns the periods seen, which are of the given length.
func (p *pulse) beats(now time.Time, length time.Duration) []beat {
	beats := make([]beat, 0, len(p.byStart))
	for _, start := range slices.Sorted(maps.Keys(p.byStart)) {
		at := p.byStart[start]
		b := beat{start: at.start, slot: at.start.Hour(), weekday: at.start.Weekday()}
		b.passed = min(1, float64(now.Sub(at.start))/float64(length))
		if length == day {
			b.slot = int(b.weekday)
		}
		if len(at.shares) > 0 {
			// The cap keeps one engine's surge from making the others look silent.
			b.pace = min(quantile(at.shares, 0.5), 2*b.passed)
		}
		beats = append(beats, b)
	}
	return beats
}
