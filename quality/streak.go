package quality

import (
	"math"
	"time"
)

// A streak is an unbroken run of calls that all failed in one way. It is the
// cumulative sum's limiting case, and needs no baseline: plain failure is a
// fault on the first day, and never becomes usual.
type streak struct {
	entries []*entry
	calls   float64
	usual   float64   // the share of such calls before it; zero if unknown
	since   *period   // where it began, which may be the minute before its entries
	until   time.Time // zero while it lasts
}

// A failure is a way in which every call can fail.
type failure struct {
	// of returns the calls of a tally that failed so.
	of func(*tally) ratio

	// prior is the share that is expected to fail so while there is no history.
	prior float64
}

var (
	unanswered = failure{func(t *tally) ratio { return t[missed] }, 0.2}
	partial    = failure{func(t *tally) ratio { return t[Partial] }, burstShare}
	offTopic   = failure{func(t *tally) ratio { return t[OffTopic] }, 0.8}
	empty      = failure{func(t *tally) ratio {
		answers := t.answers()
		switch {
		case t[Empty].n >= answers:
			return t[Empty]
		case t[Results].sum == 0:
			return ratio{answers, answers}
		default: // for all that six fields tell, one answer had every result
			return ratio{answers - 1, answers}
		}
	}, 0.8}
)

const (
	// streakEvidence is the log of the odds against a streak that make it a
	// fault. It matches what [baseline.margin] allows a minute.
	streakEvidence = 14

	// Calls in a row are not independent, so each is taken to be at least this
	// likely to fail. Five errors in a row are then a fault. Canceled calls, bad
	// queries and empty answers come in bursts from one user, and take sixteen.
	errorShare = 0.05
	burstShare = 0.4

	priorWeight = 10 // calls
)

// streaks appends the streaks of a timeline that chance does not explain.
func (f *failure) streaks(timeline []*entry, streaks []streak) []streak {
	var past, pastErrors ratio // outside any streak that is a fault
	for i := 0; i < len(timeline); {
		first := i
		var run, errors ratio
		for ; i < len(timeline); i++ {
			r := f.of(&timeline[i].tally)
			if r.sum < r.n {
				break
			}
			if run.add(r); f == &unanswered {
				errors.add(timeline[i].tally[Unanswered])
			}
			if run.n <= 0 {
				first++
			}
		}
		if run.n > 1 && f.evidence(run.n, errors.n, past, pastErrors, f.shareBefore(timeline, first)) >= streakEvidence {
			streaks = append(streaks, f.streak(timeline, first, i, run.n, past))
		} else {
			past.add(run)
			pastErrors.add(errors)
		}
		if i < len(timeline) {
			past.add(f.of(&timeline[i].tally))
			pastErrors.add(timeline[i].tally[Unanswered])
			i++
		}
	}
	return streaks
}

// evidence returns the log of the odds against so many failed calls in a row, of
// which some were errors, after a past and at the share just before them.
func (f *failure) evidence(calls, errors float64, past, pastErrors ratio, before float64) float64 {
	return errors*f.surprise(pastErrors, max(errorShare, before)) + (calls-errors)*f.surprise(past, max(burstShare, before))
}

// shareBefore returns the share of calls that failed in a busy minute just before a
// run, or zero if that was an outage too. Where 95% fail, a few dozen failures in
// a row are nothing new. It skips the very last minute, in which the run began.
func (f *failure) shareBefore(timeline []*entry, first int) float64 {
	if first < 2 || timeline[first-2].resolution != byMinute {
		return 0
	}
	if r := f.of(&timeline[first-2].tally); r.n >= leastCalls && r.sum < r.n {
		return r.value()
	}
	return 0
}

// surprise returns the evidence in one more failed call.
func (f *failure) surprise(past ratio, least float64) float64 {
	return -math.Log(clamp((past.sum+f.prior*priorWeight)/(past.n+priorWeight), least, mostShare))
}

func (f *failure) streak(timeline []*entry, first, end int, calls float64, past ratio) streak {
	s := streak{entries: timeline[first:end], calls: calls, since: &timeline[first].period}
	if end < len(timeline) {
		s.until = timeline[end].start
	}
	if first == 0 {
		return s
	}
	// An outage seldom begins on the stroke of a minute.
	previous := timeline[first-1]
	r := f.of(&previous.tally)
	if past.add(ratio{-r.sum, -r.n}); past.n >= leastCalls {
		s.usual = past.value()
	}
	before := max(s.usual, f.shareBefore(timeline, first))
	if previous.resolution == byMinute && previous.end().Equal(s.since.start) &&
		shareGauge.distance(r, before)*math.Sqrt(r.n) > deviations*shareGauge.callNoise {
		// The outage has that minute's failures, less those that go with its answers.
		s.since, s.calls = &previous.period, s.calls+math.Round((r.sum-before*r.n)/(1-before))
	}
	return s
}
