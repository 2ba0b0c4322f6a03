package detect

import (
	"math"
	"math/bits"
	"slices"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// Faults are found with Page's cumulative sum (CUSUM). The sum grows by each
// period's excess over the limit, shrinks by its shortfall, and starts afresh at
// zero. So evidence is counted in calls, whatever the length of a period.

const (
	// leastFaultCalls keeps one user's few odd queries from being a fault. More
	// would delay a finding on a quiet engine.
	leastFaultCalls = 10

	// slowCallMS is the longest that one stray call is taken to last.
	slowCallMS = 30_000
)

// A stretch is samples taken as one.
type stretch struct {
	ratio
	usual ratio // what is usual for the same calls
}

func (b *Baseline) stretch(samples ...sample) (s stretch) {
	for _, x := range samples {
		s.add(stretch{x.Ratio, ratio{Sum: x.N * b.usual(x.Period), N: x.N}})
	}
	return s
}

func (s *stretch) add(other stretch) {
	s.Add(other.ratio)
	s.usual.Add(other.usual)
}

// faults returns the episodes in which a figure's samples were out of a baseline's range.
func (e *Engine) faults(f timeline.Figure, all []sample, b *Baseline) (episodes []Episode) {
	samples := all
	if f.IsFailure() || f == timeline.Latency {
		samples = e.explained.removedFrom(all)
	}
	for {
		first, known := b.findStart(samples)
		if known == 0 {
			return episodes
		}
		samples = samples[first:]
		n, seen, ended := b.findEnd(samples, known)
		bad := samples[:n]
		episode := newEpisode(f, Worse, bad[0].Period, bad[n-1].Period)
		if ended {
			episode.Until = samples[n].Start
		} else if f != timeline.Traffic {
			// Its value now includes any outage that it has grown into.
			bad = b.latest(slices.DeleteFunc(slices.Clone(timeline.From(all, episode.Since)), func(s sample) bool {
				return s.Start.After(episode.last.Start) && (!f.IsFailure() || !e.explained[s.Period])
			}))
		}
		s := b.stretch(bad...)
		episode.Value, episode.Usual = s.Value(), s.usual.Value()
		if f == timeline.Traffic {
			episode.Value, episode.Usual = math.Round(s.Sum), math.Round(s.usual.Sum)
		} else if f.IsShare() {
			episode.Value = clamp(episode.Value, 0, 1)
		}
		episode.Entries = e.Between(bad[0].Start, bad[len(bad)-1].End())
		episodes, samples = append(episodes, episode), samples[seen:]
	}
}

// findStart returns the index at which the first fault began, and how many samples
// from there made it certain: the sum is above zero, and its latest samples are out
// of range. That number is zero if there is no fault.
func (b *Baseline) findStart(samples []sample) (first, known int) {
	var cusum float64
	for i, x := range samples {
		if cusum <= 0 {
			cusum, first = 0, i
		}
		step := b.worse * (x.Sum - x.N*(b.limit(b.usual(x.Period))+b.leeways[x.Period]))
		if cusum += step; step > 0 && b.endsOutOfRange(samples[first:i+1]) {
			first += b.likeliestStart(samples[first : i+1])
			return first, i + 1 - first
		}
	}
	return 0, 0
}

// endsOutOfRange reports whether the last 1, 2, 4... or all of the samples are both
// beyond the limit and further from usual than noise explains.
func (b *Baseline) endsOutOfRange(samples []sample) bool {
	var tail stretch
	var slowCall, leeway float64
	for i, x := range slices.Backward(samples) {
		one := b.stretch(x)
		tail.add(one)
		leeway += x.N * b.leeways[x.Period]
		// One call that runs into its timeout can multiply a minute's mean, and is no fault.
		if b.spiky && x.Resolution == timeline.ByMinute {
			slowCall = clamp(one.Sum-one.usual.Sum, slowCall, slowCallMS)
		}
		// Testing only lengths that are powers of two keeps a long run cheap, and misses little.
		if bits.OnesCount(uint(len(samples)-i)) > 1 && i > 0 || tail.N < leastFaultCalls {
			continue
		}
		// A rhythm may be anywhere within its leeway, so noise is measured from the middle.
		r, usual, shift := tail.Minus(ratio{Sum: slowCall}), tail.usual.Value(), leeway/tail.N
		if b.worse*(r.Value()-b.limitFrom(x.Period, usual)-shift) > 0 && b.beyond(b.distance(r, usual+shift/2), r.N, timeline.ByDay) {
			return true
		}
	}
	return false
}

// limitFrom returns the limit for a stretch that begins with a period. Part of a
// day is no fair sample of it, since nights differ, so it has a wider limit.
func (b *Baseline) limitFrom(p *timeline.Period, usual float64) float64 {
	limit := b.limit(usual)
	if p.Resolution != timeline.ByDay || b.gauge == &trafficGauge { // traffic is measured against the same part of others' day
		return limit
	}
	return usual + (limit-usual)/math.Sqrt(min(float64(b.now.Sub(p.Start))/float64(timeline.Day), 1))
}

// likeliestStart returns the index from which the samples are most surely worse than usual.
func (b *Baseline) likeliestStart(samples []sample) (start int) {
	var tail stretch
	var most float64
	for i, x := range slices.Backward(samples) {
		tail.add(b.stretch(x))
		if evidence := b.distance(tail.ratio, tail.usual.Value()) * math.Sqrt(tail.N); evidence >= most {
			start, most = i, evidence
		}
	}
	return start
}

// findEnd runs the sum the other way, over samples of which the first are known to
// be bad. It returns how many are bad in all, and how many it took to see that.
// The fault is over once the samples after it are surely better than it was, or
// hold twice its calls. For hysteresis, they must be within the limit and halfway back
// to usual, so that a fault near the limit does not flicker.
func (b *Baseline) findEnd(samples []sample, known int) (bad, seen int, ended bool) {
	var cusum float64
	var after stretch
	bad, during := known, b.stretch(samples[:known]...)
	for i := known; i < len(samples); i++ {
		s := b.stretch(samples[i])
		after.add(s)
		usual, excess := s.usual.Value(), during.Value()-during.usual.Value()
		allowance := min(b.worse*(b.limit(usual)-usual), b.worse*excess/2)
		if cusum += s.N*allowance - b.worse*(s.Sum-s.usual.Sum); cusum <= 0 {
			during.add(after)
			bad, cusum, after = i+1, 0, stretch{}
			continue
		}
		better := b.beyond(-b.distance(after.ratio, after.usual.Value()+excess), after.N, timeline.ByHour)
		onlyNight := samples[bad].Resolution == timeline.ByDay && b.now.Sub(samples[bad].Start) < timeline.Day/4
		if (better || after.N >= 2*during.N) && !onlyNight {
			return bad, i + 1, true
		}
	}
	return bad, len(samples), false
}

// latest returns the samples that show a fault as it is now: its last few
// hundred calls, or fewer if they surely differ from those before them.
func (b *Baseline) latest(samples []sample) []sample {
	const enoughCalls = 200
	cut, _, _ := changePoint(samples, func(i int, early, late ratio) float64 {
		if late.N-samples[i].N >= enoughCalls {
			return 0
		}
		return math.Abs(b.distance(late, early.Value()))*math.Sqrt(late.N) - outlier*b.leastNoise()
	})
	return timeline.Last(samples[cut:], enoughCalls)
}
