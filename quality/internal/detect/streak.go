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

// priors are the figures that have streaks, with the share of calls that is expected
// to fail while there is no history. Daily totals show empty answers only in Results.
var priors = map[timeline.Figure]float64{
	timeline.Unanswered: 0.2, timeline.Partial: burstShare, timeline.OffTopic: 0.8, timeline.Empty: 0.8, timeline.Results: 0.8,
}

// A streakFinder looks for the streaks of one figure.
type streakFinder struct {
	*Engine
	figure timeline.Figure

	// These are the calls before the run at hand, outside any streak.
	ordinary, errors ratio
}

// streaks returns the streaks of a figure that chance does not explain, and their periods.
func (e *Engine) streaks(f timeline.Figure) (streaks []Episode, periods periodSet) {
	if priors[f] == 0 || f == timeline.Empty && e.TotalsOnly || f == timeline.Results && !e.TotalsOnly {
		return nil, nil
	}
	s, counted, periods := streakFinder{Engine: e, figure: f}, 0, periodSet{}
	goesOn := func(e *entry) bool { return allFailed(s.failed(e)) }
	for _, r := range e.runs(func(e *entry) bool { return goesOn(e) && s.failed(e).N > 0 }, goesOn) {
		if r.first < counted {
			continue // the streak before has been extended over it
		}
		s.ordinary.Add(timeline.Sum(e.Timeline[counted:r.first], s.failedOrdinary))
		s.errors.Add(timeline.Sum(e.Timeline[counted:r.first], s.failedWithError))
		if counted = r.first; s.evidence(r.first, r.end) >= streakEvidence {
			streak := s.streak(r.first, r.end)
			periods.add(streak.Entries...)
			streaks, counted = append(streaks, streak), r.first+len(streak.Entries)
		}
	}
	return streaks, periods
}

// A run is the timeline's entries from first up to end.
type run struct{ first, end int }

// runs returns the longest runs that begin and go on with such entries.
func (e *Engine) runs(begins, goesOn func(*entry) bool) (runs []run) {
	for i, entry := range e.Timeline {
		if n := len(runs); n > 0 && runs[n-1].end == i && goesOn(entry) {
			runs[n-1].end++
		} else if begins(entry) {
			runs = append(runs, run{i, i + 1})
		}
	}
	return runs
}

func allFailed(r ratio) bool { return r.Sum >= r.N }

// failed returns the calls of an entry that failed in the finder's way.
func (s *streakFinder) failed(e *entry) ratio {
	switch answers := e.Answers(); {
	case s.figure == timeline.Unanswered:
		return e.Of[timeline.Missed]
	case s.figure == timeline.Partial || s.figure == timeline.OffTopic:
		return e.Of[s.figure]
	case e.Of[timeline.Empty].N >= answers:
		return e.Of[timeline.Empty]
	case e.Of[timeline.Results].Sum == 0:
		return ratio{Sum: answers, N: answers}
	default: // for all that daily totals tell, one answer had every result
		return ratio{Sum: answers - 1, N: answers}
	}
}

func (s *streakFinder) failedOrdinary(e *entry) ratio { return s.failed(e).Minus(e.HardPart(s.figure)) }

func (s *streakFinder) failedWithError(e *entry) ratio {
	if s.figure != timeline.Unanswered {
		return ratio{}
	}
	return e.Of[timeline.Unanswered]
}

// evidence returns the log of the odds against the run from first to end.
func (s *streakFinder) evidence(first, end int) float64 {
	// surprise returns the evidence in one more failed call.
	surprise := func(past ratio, least float64) float64 {
		share := (past.Sum + priors[s.figure]*priorWeight) / (past.N + priorWeight)
		return -math.Log(clamp(share, max(least, s.shareBefore(first)), mostShare))
	}
	run := s.Timeline[first:end]
	all, ordinary, errors := timeline.Sum(run, s.failed).N, timeline.Sum(run, s.failedOrdinary).N, timeline.Sum(run, s.failedWithError).N
	return errors*surprise(s.errors, errorShare) + (ordinary-errors)*surprise(s.ordinary, burstShare) + s.hardEvidence(all-ordinary, first, end)
}

// hardEvidence returns the evidence in a run's hard queries. Those may rightly all
// fail, so they count only if the engine used to answer a tenth of them. Far busier
// periods are left out, since an earlier engine that is broken passes on its easy
// queries too.
func (s *streakFinder) hardEvidence(calls float64, first, end int) float64 {
	if calls < MinCalls {
		return 0
	}
	rate := calls / s.Timeline[end-1].End().Sub(s.Timeline[first].Start).Minutes()
	var past ratio
	for _, e := range s.Timeline[:first] {
		if r := e.HardPart(s.figure); r.N <= 2*rate*e.Length.Minutes()+3 && e.Resolution != timeline.ByDay {
			past.Add(r)
		}
	}
	if past.N < 2*MinCalls || past.Value() > 0.9 {
		return 0
	}
	return -calls * math.Log(max(past.Value(), hardShare))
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
func (s *streakFinder) streak(first, end int) Episode {
	run := s.Timeline[first:end]
	e := newEpisode(s.figure, Streak, &run[0].Period, &run[len(run)-1].Period)
	e.Value, e.Calls, e.Entries = 1, timeline.Sum(run, s.failed).N, run
	if end < len(s.Timeline) {
		e.Until = s.Timeline[end].Start
	}
	usual, known := priors[s.figure], false
	if first > 0 {
		// An outage seldom begins on the stroke of a minute.
		previous := s.Timeline[first-1]
		r := s.failedOrdinary(previous)
		if past := s.ordinary.Minus(r); past.N >= leastCalls {
			e.Usual, usual, known = past.Value(), past.Value(), true
		}
		before := max(e.Usual, s.shareBefore(first))
		if previous.Resolution == timeline.ByMinute && previous.End().Equal(e.Since) && r.N > 0 && rose(r, before, zScore) {
			// The streak has that minute's failures, less those that go with its answers.
			e.Since, e.Resolution = previous.Start, timeline.ByMinute
			e.Calls += math.Round((r.Sum - before*r.N) / (1 - before))
		}
	}
	switch {
	case s.figure == timeline.Results:
		e.Value, e.Usual = 0, 0
	case s.figure == timeline.Unanswered: // see aftermath
	case s.figure == timeline.Empty && !known: // an engine may rightly be almost always empty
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
func rose(r ratio, from, z float64) bool {
	return shareGauge.distance(r, from)*math.Sqrt(r.N) > z*shareGauge.callNoise
}
