package quality

import (
	"math"
	"time"
)

const (
	// leastFaultCalls keeps one user's few odd queries from being a fault. More
	// would delay the verdict on a quiet engine.
	leastFaultCalls = 10

	// slowCallMS is the longest that one stray call is taken to last.
	slowCallMS = 30_000
)

// A fault is a stretch of a timeline in which a signal was out of its range.
type fault struct {
	samples []sample // from the first bad one to the last
	over    *period  // the one after them, if the fault has ended
}

// A stretch is samples taken as one.
type stretch struct {
	ratio
	usual float64 // what sum would usually be
}

func (s stretch) plus(other stretch) stretch {
	return stretch{ratio{s.sum + other.sum, s.n + other.n}, s.usual + other.usual}
}

func (s stretch) minus(other stretch) stretch {
	return stretch{ratio{s.sum - other.sum, s.n - other.n}, s.usual - other.usual}
}

func (s stretch) usualValue() float64 { return s.usual / s.n }

func (b *baseline) stretch(samples ...sample) (s stretch) {
	for _, x := range samples {
		s = s.plus(stretch{x.ratio, x.n * b.usual(x.period)})
	}
	return s
}

// A detector runs Page's cumulative sum (CUSUM) along a timeline. The sum grows
// by what each period is beyond the limit, shrinks by what it is within it, and
// starts afresh at zero. So it counts calls, whatever the length of a period.
type detector struct {
	*baseline
	now    time.Time
	totals []stretch // of the samples since the sum left zero: none, the first, the first two...
}

// faults appends the faults of a timeline, earliest first.
func (d *detector) faults(timeline []sample, faults []fault) []fault {
	for {
		first, alarm, found := d.findStart(timeline)
		if !found {
			return faults
		}
		timeline = timeline[first:]
		bad, seen, ended := d.findEnd(timeline, alarm-first+1)
		if !ended {
			return append(faults, fault{samples: timeline[:bad]})
		}
		faults, timeline = append(faults, fault{timeline[:bad], timeline[bad].period}), timeline[seen:]
	}
}

// findStart returns the index at which the first fault began, and that at which
// it became certain: the sum is above zero, and its latest samples are out of range.
func (d *detector) findStart(timeline []sample) (first, alarm int, found bool) {
	cusum, usual, limit := 0.0, 0.0, d.limit(0)
	for i, x := range timeline {
		if u := d.usual(x.period); u != usual { // it seldom is
			usual, limit = u, d.limit(u)
		}
		step := d.worse * (x.sum - x.n*limit)
		if cusum <= 0 {
			if step <= 0 {
				continue
			}
			cusum, first, d.totals = 0, i, append(d.totals[:0], stretch{})
		}
		cusum += step
		n := len(d.totals)
		all := d.totals[n-1].plus(stretch{x.ratio, x.n * usual})
		d.totals = append(d.totals, all)

		// Doubling the length keeps a long run cheap, and misses little.
		for length := 1; step > 0 && length < 2*n; length *= 2 {
			skipped := max(n-length, 0)
			s, samples := all.minus(d.totals[skipped]), timeline[first+skipped:i+1]
			if d.outOfRange(s, samples[0].period) && d.outOfRange(d.withoutSlowCall(s, samples), samples[0].period) {
				return first + d.likeliestStart(), i, true
			}
		}
	}
	return 0, 0, false
}

// outOfRange reports whether the stretch from a period on is both beyond the
// limit and further from usual than noise explains.
func (d *detector) outOfRange(s stretch, first *period) bool {
	usual := s.usualValue()
	return s.n >= leastFaultCalls && d.worse*(s.value()-d.limitFrom(first, usual, d.now)) > 0 &&
		d.beyond(d.distance(s.ratio, usual), s.n, byDay)
}

// withoutSlowCall takes from s, which is the samples as one, as much of its worst
// minute's latency as a single call can explain. One call that runs into its
// timeout can multiply a minute's mean, and is no fault.
func (d *detector) withoutSlowCall(s stretch, samples []sample) stretch {
	var worst float64
	for _, x := range samples {
		if d.spiky && x.resolution == byMinute {
			worst = max(worst, x.sum-x.n*d.usual(x.period))
		}
	}
	s.sum -= min(worst, slowCallMS)
	return s
}

// limitFrom returns the limit for a stretch that begins with a period. Part of a
// day is no fair sample of it, since nights differ, so it has a wider limit.
func (g *gauge) limitFrom(p *period, usual float64, now time.Time) float64 {
	limit := g.limit(usual)
	if p.resolution != byDay || g == &trafficGauge { // traffic is measured against the same part of others' day
		return limit
	}
	return usual + (limit-usual)/math.Sqrt(min(float64(now.Sub(p.start))/float64(day), 1))
}

// likeliestStart returns how many of the samples in d.totals came before the change.
func (d *detector) likeliestStart() (start int) {
	n, best := len(d.totals)-1, 0.0
	for i, earlier := range d.totals[:n] {
		s := d.totals[n].minus(earlier)
		if evidence := d.distance(s.ratio, s.usualValue()) * math.Sqrt(s.n); evidence > best {
			start, best = i, evidence
		}
	}
	return start
}

// findEnd runs the sum the other way, over a timeline whose first samples are
// known to be bad. It returns how many are bad in all, and how many it took to
// see that. The fault is over once the samples after it are surely better than
// it was, or hold twice its calls. To count they must be within the limit, and halfway back to usual, so
// that a fault near the limit does not flicker.
func (d *detector) findEnd(timeline []sample, known int) (bad, seen int, ended bool) {
	var cusum float64
	var after stretch
	during := d.stretch(timeline[:known]...)
	bad = known
	for i := known; i < len(timeline); i++ {
		s := d.stretch(timeline[i])
		after = after.plus(s)
		usual, excess := s.usualValue(), during.value()-during.usualValue()
		allowance := min(d.worse*(d.limit(usual)-usual), d.worse*excess/2)
		cusum += s.n*allowance - d.worse*(s.sum-s.usual)
		if cusum <= 0 {
			during = during.plus(after)
			bad, cusum, after = i+1, 0, stretch{}
			continue
		}
		better := d.beyond(-d.distance(after.ratio, after.usualValue()+excess), after.n, byHour)
		if (better || after.n >= 2*during.n) && !d.tooEarly(timeline[bad].period) {
			return bad, i + 1, true
		}
	}
	return bad, len(timeline), false
}

// tooEarly reports whether p is a day of which only the night has passed.
func (d *detector) tooEarly(p *period) bool {
	return p.resolution == byDay && d.now.Sub(p.start) < day/4
}

// latest returns the samples that show a fault as it is now: its last few
// hundred calls, or fewer if they surely differ from those before them.
func (b *baseline) latest(samples []sample) []sample {
	const enoughCalls = 200
	all := total(samples)
	var recent ratio
	first, changed, best := len(samples), 0, b.callNoise*b.unit(b.level)*outlier
	for first > 0 && recent.n < enoughCalls {
		first--
		recent.add(samples[first].ratio)
		if first > 0 {
			earlier := (all.sum - recent.sum) / (all.n - recent.n)
			if evidence := math.Abs(b.distance(recent, earlier)) * math.Sqrt(recent.n); evidence > best {
				changed, best = first, evidence
			}
		}
	}
	return samples[max(first, changed):]
}
