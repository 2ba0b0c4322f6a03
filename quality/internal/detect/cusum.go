package detect

import (
	"math"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

const (
	// leastFaultCalls keeps one user's few odd queries from being a fault. More
	// would delay a finding on a quiet engine.
	leastFaultCalls = 10

	// slowCallMS is the longest that one stray call is taken to last.
	slowCallMS = 30_000
)

// A fault is a stretch of a timeline in which a figure was out of its range.
type fault struct {
	samples []Sample         // from the first bad one to the last
	over    *timeline.Period // the one after them, if the fault has ended
}

// A stretch is samples taken as one.
type stretch struct {
	Ratio
	usual float64 // the usual value of Sum
}

func (s stretch) plus(other stretch) stretch {
	return stretch{Ratio{Sum: s.Sum + other.Sum, N: s.N + other.N}, s.usual + other.usual}
}

func (s stretch) minus(other stretch) stretch {
	return stretch{s.Minus(other.Ratio), s.usual - other.usual}
}

func (s stretch) usualValue() float64 { return s.usual / s.N }

func (b *Baseline) stretch(samples ...Sample) (s stretch) {
	for _, x := range samples {
		s = s.plus(stretch{x.Ratio, x.N * b.usual(x.Period)})
	}
	return s
}

// A detector runs Page's cumulative sum (CUSUM) along a timeline. The sum grows
// by each period's excess over the limit, shrinks by its shortfall, and starts
// afresh at zero. So evidence is counted in calls, whatever the length of a period.
type detector struct {
	*Baseline
	now    time.Time
	totals []stretch // of the samples since the sum left zero: none, the first, the first two...
}

// faults returns the faults of a timeline, earliest first.
func (d *detector) faults(samples []Sample) (faults []fault) {
	for {
		first, alarm, found := d.findStart(samples)
		if !found {
			return faults
		}
		samples = samples[first:]
		bad, seen, ended := d.findEnd(samples, alarm-first+1)
		if !ended {
			return append(faults, fault{samples: samples[:bad]})
		}
		faults, samples = append(faults, fault{samples[:bad], samples[bad].Period}), samples[seen:]
	}
}

// findStart returns the index at which the first fault began, and that at which
// it became certain: the sum is above zero, and its latest samples are out of range.
func (d *detector) findStart(samples []Sample) (first, alarm int, found bool) {
	cusum, usual, limit := 0.0, 0.0, d.limit(0)
	for i, x := range samples {
		if u := d.usual(x.Period); u != usual { // the usual value seldom changes
			usual, limit = u, d.limit(u)
		}
		step := d.worse * (x.Sum - x.N*limit)
		if cusum <= 0 {
			if step <= 0 {
				continue
			}
			cusum, first, d.totals = 0, i, append(d.totals[:0], stretch{})
		}
		cusum += step
		n := len(d.totals)
		all := d.totals[n-1].plus(stretch{x.Ratio, x.N * usual})
		d.totals = append(d.totals, all)

		// Doubling the length keeps a long run cheap, and misses little.
		for length := 1; step > 0 && length < 2*n; length *= 2 {
			skipped := max(n-length, 0)
			s, tail := all.minus(d.totals[skipped]), samples[first+skipped:i+1]
			if d.outOfRange(s, tail[0].Period) && d.outOfRange(d.withoutSlowCall(s, tail), tail[0].Period) {
				return first + d.likeliestStart(), i, true
			}
		}
	}
	return 0, 0, false
}

// outOfRange reports whether the stretch from a period on is both beyond the
// limit and further from usual than noise explains.
func (d *detector) outOfRange(s stretch, first *timeline.Period) bool {
	usual := s.usualValue()
	return s.N >= leastFaultCalls && d.worse*(s.Value()-d.limitFrom(first, usual, d.now)) > 0 &&
		d.beyond(d.distance(s.Ratio, usual), s.N, timeline.ByDay)
}

// withoutSlowCall takes from s, which is the samples as one, as much of its worst
// minute's latency as a single call can explain. One call that runs into its
// timeout can multiply a minute's mean, and is no fault.
func (d *detector) withoutSlowCall(s stretch, samples []Sample) stretch {
	var worst float64
	for _, x := range samples {
		if d.spiky && x.Resolution == timeline.ByMinute {
			worst = max(worst, x.Sum-x.N*d.usual(x.Period))
		}
	}
	s.Sum -= min(worst, slowCallMS)
	return s
}

// limitFrom returns the limit for a stretch that begins with a period. Part of a
// day is no fair sample of it, since nights differ, so it has a wider limit.
func (g *gauge) limitFrom(p *timeline.Period, usual float64, now time.Time) float64 {
	limit := g.limit(usual)
	if p.Resolution != timeline.ByDay || g == &trafficGauge { // traffic is measured against the same part of others' day
		return limit
	}
	return usual + (limit-usual)/math.Sqrt(min(float64(now.Sub(p.Start))/float64(timeline.Day), 1))
}

// likeliestStart returns how many of the samples in d.totals came before the
// likeliest change point.
func (d *detector) likeliestStart() (start int) {
	n, best := len(d.totals)-1, 0.0
	for i, earlier := range d.totals[:n] {
		s := d.totals[n].minus(earlier)
		if evidence := d.distance(s.Ratio, s.usualValue()) * math.Sqrt(s.N); evidence > best {
			start, best = i, evidence
		}
	}
	return start
}

// findEnd runs the sum the other way, over a timeline whose first samples are
// known to be bad. It returns how many are bad in all, and how many it took to
// see that. The fault is over once the samples after it are surely better than
// it was, or hold twice its calls. For hysteresis, they must be within the limit
// and halfway back to usual, so that a fault near the limit does not flicker.
func (d *detector) findEnd(samples []Sample, known int) (bad, seen int, ended bool) {
	var cusum float64
	var after stretch
	during := d.stretch(samples[:known]...)
	bad = known
	for i := known; i < len(samples); i++ {
		s := d.stretch(samples[i])
		after = after.plus(s)
		usual, excess := s.usualValue(), during.Value()-during.usualValue()
		allowance := min(d.worse*(d.limit(usual)-usual), d.worse*excess/2)
		cusum += s.N*allowance - d.worse*(s.Sum-s.usual)
		if cusum <= 0 {
			during = during.plus(after)
			bad, cusum, after = i+1, 0, stretch{}
			continue
		}
		better := d.beyond(-d.distance(after.Ratio, after.usualValue()+excess), after.N, timeline.ByHour)
		if (better || after.N >= 2*during.N) && !d.tooEarly(samples[bad].Period) {
			return bad, i + 1, true
		}
	}
	return bad, len(samples), false
}

// tooEarly reports whether p is a day of which only the night has passed.
func (d *detector) tooEarly(p *timeline.Period) bool {
	return p.Resolution == timeline.ByDay && d.now.Sub(p.Start) < timeline.Day/4
}

// latest returns the samples that show a fault as it is now: its last few
// hundred calls, or fewer if they surely differ from those before them.
func (b *Baseline) latest(samples []Sample) []Sample {
	const enoughCalls = 200
	all := timeline.Total(samples)
	var recent Ratio
	first, changed, best := len(samples), 0, b.callNoise*b.unit(b.level)*outlier
	for first > 0 && recent.N < enoughCalls {
		first--
		recent.Add(samples[first].Ratio)
		if first > 0 {
			earlier := (all.Sum - recent.Sum) / (all.N - recent.N)
			if evidence := math.Abs(b.distance(recent, earlier)) * math.Sqrt(recent.N); evidence > best {
				changed, best = first, evidence
			}
		}
	}
	return samples[max(first, changed):]
}
