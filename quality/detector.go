package quality

import (
	"math"
	"time"
)

const (
	day = 24 * time.Hour

	// minCalls is the fewest calls that can start or end a fault.
	minCalls = 20

	// enoughCalls is as many calls as a verdict waits for, however busy the engine.
	enoughCalls = 200

	// suspicion is how much of the margin makes a sample suspect. A fault goes
	// on while samples are suspect, which keeps a finding from flickering.
	suspicion = 0.4

	// maxPooled is how many suspect samples in a row are tested as one.
	maxPooled = 6
)

// A cadence holds what differs between judging days and judging hours.
type cadence struct {
	learn   time.Duration // the least history that makes a baseline
	memory  time.Duration // the most
	blip    time.Duration // a fault shorter than this joins the history once over, in case it is a rhythm
	accept  time.Duration // a fault that lasts this long is the new normal
	recent  time.Duration // a sample that began longer ago says nothing about now
	confirm int           // samples it takes to end a fault, or to start a mild one

	// The margin, in deviations. A steady signal gets the fewer, since the
	// material change already shields it, and a noisy one up to the more.
	fewer, more float64
}

// Spans of days have slack, since days have 23 to 25 hours.
var (
	daily = cadence{
		learn: 7*day - day/2, memory: 35*day - day/2, blip: 4*day - day/2, accept: 21*day - day/2,
		recent: 2*day - 2*time.Hour, confirm: 1, fewer: 3.5, more: 3.5,
	}
	hourly = cadence{
		learn: 3 * day, memory: 14 * day, blip: day / 2, accept: 3 * day,
		recent: 3 * time.Hour, confirm: 2, fewer: 2.9, more: 3.8,
	}
)

// A detector follows one signal of one engine, a sample at a time. While
// samples are suspect it learns nothing, so a fault does not become usual.
type detector struct {
	*cadence
	*gauge
	fitter

	past   []sample // what the baseline may learn from
	base   baseline
	fitted time.Time // zero while there is no baseline
	days   float64   // of history behind base

	run    []sample // the latest samples, from the first suspect one
	faulty bool     // run is a fault
	calm   int      // how many samples at the end of a fault were not suspect
}

// reset readies d for another series, and keeps its memory.
func (d *detector) reset(g *gauge) {
	*d = detector{cadence: d.cadence, gauge: g, fitter: d.fitter, past: d.past[:0], run: d.run[:0]}
}

// ready reports whether there is a baseline.
func (d *detector) ready() bool { return !d.fitted.IsZero() }

// add judges the next sample. Fitting is the costly part, so unless exact is
// set an old baseline serves for as long as it finds nothing near a fault.
func (d *detector) add(s sample, exact bool) {
	if len(d.run) > 0 && s.start.Sub(d.run[0].start) >= d.accept {
		if d.faulty {
			d.past, d.fitted = d.past[:0], time.Time{}
		}
		d.endRun(true)
	}
	lean := d.lean(s)
	if !d.faulty && (exact || lean > 2*suspicion || !d.ready()) && s.start.Sub(d.fitted) > day-2*time.Hour {
		d.refit(s.start)
		lean = d.lean(s)
	}

	d.run = append(d.run, s)
	switch {
	case lean > suspicion:
		d.calm = 0
		for n := 1; n <= min(len(d.run), maxPooled) && !d.faulty; n++ {
			d.faulty = d.alarming(d.run[len(d.run)-n:])
		}
	case !d.faulty:
		d.endRun(true)
	default:
		d.calm++
		_, _, calls := d.pool(d.run[len(d.run)-d.calm:])
		if d.calm >= d.confirm && calls >= max(d.base.calls/4, minCalls) {
			d.endRun(s.start.Sub(d.run[0].start) < d.blip)
		}
	}
}

func (d *detector) endRun(learn bool) {
	if learn {
		d.past = append(d.past, d.run...)
	}
	d.run, d.faulty, d.calm = d.run[:0], false, 0
}

func (d *detector) refit(now time.Time) {
	if len(d.past) < 5 || now.Sub(d.past[0].start) < d.learn {
		return
	}
	past := d.past
	for len(past) > 7 && past[len(past)-1].start.Sub(past[0].start) > d.memory {
		past = past[1:]
	}
	d.base, d.fitted = d.fit(past, d.skewed), now
	d.days = min(float64(len(past)), now.Sub(past[0].start).Hours()/24)
}

// usual returns what is usual for s, on the gauge's scale.
func (d *detector) usual(s sample) float64 { return d.base.level + d.base.effect[s.slot] + s.shift }

// lean returns how much of the margin s uses up, however few its calls, or zero
// if s is plainly usual.
func (d *detector) lean(s sample) float64 {
	usual := d.usual(s)
	excess := s.x + s.shift - usual
	if !d.ready() || excess <= d.base.spread {
		return 0
	}
	return excess / d.margin(usual, max(s.calls, d.base.calls), d.confirm)
}

func (d *detector) alarming(samples []sample) bool {
	value, usual, calls := d.pool(samples)
	return calls >= minCalls && d.to(value)-d.to(usual) > d.margin(d.to(usual), calls, len(samples))
}

// pool returns the mean and the usual mean of samples, in the signal's own unit.
func (d *detector) pool(samples []sample) (value, usual, calls float64) {
	for _, s := range samples {
		value += s.calls * s.value
		usual += s.calls * d.from(d.usual(s))
		calls += s.calls
	}
	return value / calls, usual / calls, calls
}

// margin returns how far from usual the mean of so many calls, in so many
// samples, may stray.
func (d *detector) margin(usual, calls float64, samples int) float64 {
	value := d.from(usual)
	material := d.to(d.material(value)) - usual
	perCall := square(d.noise(value))
	size := calls / d.base.calls

	// The sums do not say how much of the observed variance is sampling noise
	// beyond the gauge's least. A little is taken for drift, which hardly depends
	// on size. The rest may be either, so it grows with few calls, and shrinks
	// little with many.
	rest := max(0, square(d.base.spread)-perCall/d.base.calls)
	drift := min(rest, square(material/3))
	variance := perCall/calls + drift*max(1, 0.4/size) + (rest-drift)*max(0.7, 1/size)
	deviation := math.Sqrt(variance) * (1 + 1.5/d.days) // a short history may have been lucky

	margin := d.fewer * deviation
	margin = max(material, min(margin+(margin-material)/2, d.more*deviation))
	if samples < d.confirm && size < 1.5 {
		margin *= 1.3 // one odd hour is common
	}
	return margin
}

func square(x float64) float64 { return x * x }
