package detect

import (
	"math"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/timeline"
)

// A streak is an unbroken run of calls that all failed in one way. It needs no
// baseline, so plain failure is a fault on the first day, and never becomes usual.

const (
	// streakEvidence is the log of the odds against a run that make it a streak. It
	// matches the z-score that [Baseline.margin] asks of a minute.
	streakEvidence = 14

	// Calls in a row are not independent, so each is taken to be at least this
	// likely to fail. Five errors in a row are then a streak. Canceled calls, bad
	// queries and empty answers come in bursts from one user, and take sixteen.
	// Hard queries take sixty-three.
	errorShare = 0.05
	burstShare = 0.4
	hardShare  = 0.8

	priorWeight = 10 // calls
)

// A streakFinder looks for the streaks of one figure.
type streakFinder struct {
	*Engine
	figure timeline.Figure
	prior  float64 // the share that is expected to fail while there is no history
}

// A run counts calls, with those among them that need more or less evidence.
type run struct{ all, errors, hard Ratio }

// streaks returns the streaks of a figure that chance does not explain.
func (e *Engine) streaks(f timeline.Figure) (streaks []Episode) {
	s := streakFinder{e, f, 0.8}
	switch {
	case f == timeline.Unanswered:
		s.prior = 0.2
	case f == timeline.Partial:
		s.prior = burstShare
	case f == timeline.OffTopic, f == timeline.Empty && !e.TotalsOnly, f == timeline.Results && e.TotalsOnly:
	default:
		return nil
	}

	var past run // the calls outside any streak
	for i := 0; i < len(e.Timeline); i++ {
		first, before := i, past
		var current run
		for ; i < len(e.Timeline) && allFailed(s.failed(e.Timeline[i])); i++ {
			s.count(&past, e.Timeline[i])
			if s.count(&current, e.Timeline[i]); current.all.N <= 0 {
				first++
			}
		}
		if current.all.N > 1 && s.evidence(current, before, first, i) >= streakEvidence {
			streak := s.streak(first, i, current.all.N, before.all.Minus(before.hard))
			streaks, past, i = append(streaks, streak), before, first+len(streak.Entries)
		}
		if i < len(e.Timeline) {
			s.count(&past, e.Timeline[i])
		}
	}
	return streaks
}

func allFailed(r Ratio) bool { return r.Sum >= r.N }

// failed returns the calls of an entry that failed in the finder's way.
func (s *streakFinder) failed(e *timeline.Entry) Ratio {
	switch answers := e.Answers(); {
	case s.figure == timeline.Unanswered:
		return e.Of[timeline.Missed]
	case s.figure == timeline.Partial || s.figure == timeline.OffTopic:
		return e.Of[s.figure]
	case e.Of[timeline.Empty].N >= answers:
		return e.Of[timeline.Empty]
	case e.Of[timeline.Results].Sum == 0:
		return Ratio{Sum: answers, N: answers}
	default: // for all that daily totals tell, one answer had every result
		return Ratio{Sum: answers - 1, N: answers}
	}
}

func (s *streakFinder) count(r *run, e *timeline.Entry) {
	r.all.Add(s.failed(e))
	r.hard.Add(e.HardPart(s.figure))
	if s.figure == timeline.Unanswered {
		r.errors.Add(e.Of[timeline.Unanswered])
	}
}

// evidence returns the log of the odds against a run, which fills the timeline
// from first to end, after the past.
func (s *streakFinder) evidence(r, past run, first, end int) float64 {
	before := s.shareBefore(first)
	return r.errors.N*s.surprise(past.errors, max(errorShare, before)) +
		(r.all.N-r.errors.N-r.hard.N)*s.surprise(past.all.Minus(past.hard), max(burstShare, before)) +
		r.hard.N*s.hardSurprise(r.hard.N, first, end)
}

// surprise returns the evidence in one more failed call.
func (s *streakFinder) surprise(past Ratio, least float64) float64 {
	return -math.Log(clamp((past.Sum+s.prior*priorWeight)/(past.N+priorWeight), least, mostShare))
}

// hardSurprise is surprise for one of a run's hard queries. Those may rightly all
// fail, so they are evidence only if the engine used to answer a tenth of them.
// Far busier periods are left out, since an earlier engine that is broken passes
// on its easy queries too.
func (s *streakFinder) hardSurprise(calls float64, first, end int) float64 {
	if calls < MinCalls {
		return 0
	}
	rate := calls / s.Timeline[end-1].End().Sub(s.Timeline[first].Start).Minutes()
	var past Ratio
	for _, e := range s.Timeline[:first] {
		if r := e.HardPart(s.figure); r.N <= 2*rate*e.Length.Minutes()+3 && e.Resolution != timeline.ByDay {
			past.Add(r)
		}
	}
	if past.N < 2*MinCalls || past.Value() > 0.9 {
		return 0
	}
	return -math.Log(max(past.Value(), hardShare))
}

// shareBefore returns the share of calls that failed in a busy minute just before a
// run, or zero if that was an outage too. Where 95% fail, a few dozen failures in
// a row are nothing new. It skips the very last minute, in which the run began.
func (s *streakFinder) shareBefore(first int) float64 {
	if first < 2 || s.Timeline[first-2].Resolution != timeline.ByMinute {
		return 0
	}
	if r := s.failed(s.Timeline[first-2]); r.N >= leastCalls && !allFailed(r) {
		return r.Value()
	}
	return 0
}

// streak returns the episode of the run from first to end.
func (s *streakFinder) streak(first, end int, calls float64, past Ratio) Episode {
	e := newEpisode(s.figure, Streak, &s.Timeline[first].Period, &s.Timeline[end-1].Period)
	e.Calls, e.Value = calls, 1
	if first > 0 {
		previous := s.Timeline[first-1]
		r := s.failed(previous).Minus(previous.HardPart(s.figure))
		if past = past.Minus(r); past.N >= leastCalls {
			e.Usual = past.Value()
		}
		// An outage seldom begins on the stroke of a minute.
		before := max(e.Usual, s.shareBefore(first))
		if previous.Resolution == timeline.ByMinute && previous.End().Equal(e.Since) && r.N > 0 && rose(r, before, zScore) {
			// The streak has that minute's failures, less those that go with its answers.
			e.Since, e.Resolution = previous.Start, timeline.ByMinute
			e.Calls += math.Round((r.Sum - before*r.N) / (1 - before))
		}
	}
	if end < len(s.Timeline) {
		e.Until = s.Timeline[end].Start
	}
	e.Entries = s.Timeline[first:end]
	usual := s.prior
	if past.N >= leastCalls {
		usual = e.Usual
	}
	switch {
	case s.figure == timeline.Results:
		e.Value, e.Usual = 0, 0
	case s.figure == timeline.Unanswered: // see aftermath
	case s.figure == timeline.Empty && past.N < leastCalls: // an engine may rightly be almost always empty
	default:
		if next := s.extend(&e, end, usual); next > end || e.Open() && end < len(s.Timeline) {
			e.Kind, e.Entries = Mostly, s.Timeline[first:next]
		}
	}
	return e
}

// extend lets an episode whose next entry is at end go on until its share is halfway
// back to usual, so that a few good calls do not end it. It returns the new end.
func (e *Engine) extend(episode *Episode, end int, usual float64) int {
	const enough = 2 // good calls beyond those that halfway has
	var cusum float64
	for i := end; i < len(e.Timeline); i++ {
		entry := e.Timeline[i]
		r := entry.Of[episode.Figure]
		if cusum += r.N*(1+usual)/2 - r.Sum; cusum >= enough || entry.HardPart(episode.Figure).N > 0 {
			episode.Until = e.Timeline[end].Start
			return end
		}
		if cusum <= 0 && r.N > 0 {
			cusum, end, episode.last, episode.Value = 0, i+1, &entry.Period, min(r.Value(), 1)
		}
	}
	episode.Until = time.Time{}
	return end
}

// rose reports whether a share is above another by more than z standard deviations of its calls.
func rose(r Ratio, from, z float64) bool {
	return shareGauge.distance(r, from)*math.Sqrt(r.N) > z*shareGauge.callNoise
}
