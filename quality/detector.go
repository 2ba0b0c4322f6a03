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
	layout  string        // of the time at which a fault began

	// The margin, in deviations. A steady signal gets the fewer, since the
	// material change already shields it, and a noisy one up to the more.
	fewer, more float64

	carry float64 // how much of one sample's excess is expected in the next
}

// Spans of days have slack, since days have 23 to 25 hours.
var (
	daily = cadence{
		learn: 7*day - day/2, memory: 35*day - day/2, blip: 4*day - day/2, accept: 21*day - day/2,
		recent: 2*day - 2*time.Hour, confirm: 1, fewer: 3.5, more: 3.5,
		layout: "Mon 2 Jan",
	}
	hourly = cadence{
		learn: 3 * day, memory: 14 * day, blip: day / 2, accept: 3 * day,
		recent: 3 * time.Hour, confirm: 2, fewer: 2.9, more: 3.8, carry: 0.6,
		layout: "15:04 MST on Mon 2 Jan",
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

// A visitor sees each sample just after the detector has judged it.
type visitor func(*detector, sample)

// walk judges a signal afresh, and returns the number of recent calls behind it.
// The effects of the weekdays, and the visitor, may be nil.
func (d *detector) walk(s Signal, periods []period, weekdays []float64, now time.Time, visit visitor) (recent float64) {
	*d = detector{cadence: d.cadence, gauge: signals[s].gauge, fitter: d.fitter, past: d.past[:0], run: d.run[:0]}
	from := now.Add(-d.recent)
	for i := range periods {
		p := &periods[i]
		sum, calls := s.of(p)
		if calls <= 0 {
			continue
		}
		x := sample{period: p, calls: calls, value: sum / calls}
		if weekdays != nil {
			x.shift = weekdays[p.weekday]
		}
		x.x = d.to(x.value) - x.shift
		isRecent := !p.start.Before(from)
		d.add(x, visit != nil || isRecent)
		if isRecent {
			recent += calls
		}
		if visit != nil {
			visit(d, x)
		}
	}
	return recent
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
			d.faulty = d.alarming(n)
		}
	case !d.faulty:
		d.endRun(true)
	default:
		d.calm++
		_, _, calls := d.pool(last(d.run, d.calm))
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

// mean returns what is usual for s, in the signal's own unit.
func (d *detector) mean(s sample) float64 {
	v := d.from(d.usual(s))
	if d.skewed {
		// On the gauge's scale a rare event's mean is too low, by about its variance.
		v += min(square(d.base.spread), 0.25/d.base.calls) * (1 - 2*v)
	}
	return v
}

// excess returns how much worse than usual s is, on the gauge's scale.
func (d *detector) excess(s sample) float64 { return s.x + s.shift - d.usual(s) }

// lean returns how much of the margin s uses up, however few its calls, or zero
// if s is plainly usual.
func (d *detector) lean(s sample) float64 {
	excess := d.excess(s)
	if !d.ready() || excess <= d.base.spread {
		return 0
	}
	return excess / d.margin(d.usual(s), max(s.calls, d.base.calls), float64(d.confirm))
}

// alarming reports whether the last n samples together are a fault.
func (d *detector) alarming(n int) bool {
	before, samples := d.run[:len(d.run)-n], d.run[len(d.run)-n:]
	value, usual, calls := d.pool(samples)
	var periods float64
	for _, s := range samples {
		periods += s.passed
	}
	margin := d.margin(d.to(usual), calls, periods)

	// A poor day has many poor hours, and the worst of them is no news. A fault
	// must also stand out from what led up to it.
	margin += d.carry * min(max(d.leadUp(before), 0), 0.6*margin)
	return calls >= minCalls && d.to(value)-d.to(usual) > margin
}

// leadUp returns the mean excess of the last few samples of the past and then run.
func (d *detector) leadUp(run []sample) float64 {
	var excess, calls float64
	run = last(run, maxPooled)
	for _, part := range [...][]sample{last(d.past, maxPooled-len(run)), run} {
		for _, s := range part {
			excess, calls = excess+s.calls*d.excess(s), calls+s.calls
		}
	}
	return excess / max(calls, 1)
}

func last(samples []sample, n int) []sample { return samples[max(0, len(samples)-n):] }

// pool returns the mean and the usual mean of samples, in the signal's own unit.
func (d *detector) pool(samples []sample) (value, usual, calls float64) {
	for _, s := range samples {
		value += s.calls * s.value
		usual += s.calls * d.mean(s)
		calls += s.calls
	}
	return value / calls, usual / calls, calls
}

// margin returns how far from usual the mean of so many calls, in so many
// periods, may stray.
func (d *detector) margin(usual, calls, periods float64) float64 {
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
	margin = min(margin+(margin-material)/2, d.more*deviation)
	margin = max(material, margin, d.to(d.from(usual+margin)+d.grain*variance)-usual)

	// A burst of calls counts for as much as the time they would usually take.
	missing := min(max(float64(d.confirm)-max(periods, size), 0), 1)
	if d.cadence == &hourly {
		return margin * (1 + 0.3*missing) // one odd hour is common
	}
	return margin + d.swing*material*square(missing) // part of a day is not a fair sample of it
}

func square(x float64) float64 { return x * x }
