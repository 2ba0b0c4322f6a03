package gate

import (
	"math"
	"time"
)

const (
	// leastLimit lets a fleet have fewer calls in flight than it has replicas.
	// Below one, a replica pauses between calls, for at most longestPause.
	leastLimit   = 0.1
	longestPause = 4 * time.Second

	// liftAfter is how long a limit lasts once it refuses nothing.
	liftAfter = 5 * time.Second
)

// saturation limits the calls in flight to an engine that cannot keep up. It is
// in one of three states.
//
// Open is the usual one. There is no limit, so no burst is ever refused.
//
// When several calls in a row are overdue, it holds new calls, and watches how
// the backlog is answered. If each answer takes longer than the one before, or
// none comes, they are in a queue. Otherwise the engine has only paused or become
// slower, fewer calls would not help, and the held calls go on.
//
// Once there is a queue, it limits the calls in flight so that answers take about
// half of the callers' patience, and refuses the rest. Replicas need not talk of
// this: they all see the latency of the one queue.
type saturation struct {
	inFlight int
	lastSent instant

	hold *hold // nil unless holding

	limit       float64 // zero unless limiting
	pausedUntil instant
	lastRefusal instant
	cutFrom     struct { // where the present run of cuts to the limit began
		limit   float64
		latency time.Duration
	}
}

// A hold is the evidence gathered while calls are held.
type hold struct {
	over         chan struct{}
	middle, last uint64 // calls of the backlog

	began          instant // when the first answer came
	first, latest  time.Duration
	answers, rises int
	timeouts       int
}

// limitAt returns the limit, or zero if there is none or the next call will lift it.
func (s *saturation) limitAt(now instant) float64 {
	if now-s.lastRefusal > liftAfter {
		return 0
	}
	return s.limit
}

// full reports whether the limit leaves no room for a call.
func (s *saturation) full(now instant) bool {
	s.limit = s.limitAt(now)
	full := s.limit > 0 && (float64(s.inFlight) >= max(math.Round(s.limit), 1) || now < s.pausedUntil)
	if full {
		s.lastRefusal = now
	}
	return full
}

// holds reports whether a call should wait, and for how long at most. Now and
// then one goes through, since its answer may show that all is well.
func (s *saturation) holds(now instant, b *backlog, t *timing) (time.Duration, bool) {
	if s.hold == nil {
		if s.limit > 0 || s.inFlight == 0 || !t.tooManyOverdue(b.waiting(now-t.overdue())) {
			return 0, false
		}
		s.hold = &hold{over: make(chan struct{}), middle: (b.first + b.next) / 2, last: b.next - 1}
	}
	wait := s.lastSent + t.overdue() - now
	return wait, wait > 0
}

func (s *saturation) release() {
	if s.hold != nil {
		close(s.hold.over)
		s.hold = nil
	}
}

func (s *saturation) startLimit(now instant, limit float64) {
	s.release()
	s.limit, s.pausedUntil, s.lastRefusal = max(limit, leastLimit), 0, now
	s.cutFrom.limit = 0
}

// answered learns from the answer to call n. It is in order if no later call was
// answered first.
func (s *saturation) answered(now instant, n uint64, inOrder bool, latency time.Duration, t *timing) {
	if s.limit > 0 {
		s.adjust(now, latency, t)
		s.doubtCuts(latency, t)
	}
	h := s.hold
	if h == nil {
		return
	}
	h.answers++
	h.timeouts = 0
	switch {
	case latency <= t.overdue():
		s.release()
		return
	case !inOrder:
		return
	case h.first == 0:
		h.began, h.first, h.answers = now, latency, 0
	case latency > h.latest:
		h.rises++
	default:
		h.rises--
	}
	h.latest = latency

	switch growth := latency - h.first; {
	case growth > t.slack()/6 && h.rises >= 2:
		// Little's law: calls in flight are throughput times latency.
		s.startLimit(now, min(float64(h.answers)*float64(target(t, 1))/float64(now-h.began+1), float64(s.inFlight+h.answers)))
	case n >= h.last, n >= h.middle && h.answers > 0 && growth < t.slack()/32:
		t.usual = max(t.usual, min(h.first, latency))
		s.release()
	}
}

// unanswered learns from a call that was overdue when it ended without an answer.
func (s *saturation) unanswered(now instant, waited time.Duration, t *timing) {
	switch {
	case s.limit > 0:
		t.usual -= t.usual / 16 // in case a queue was taken for the engine's own latency
		s.cutFrom.limit = 0
		s.adjust(now, max(waited, 3*target(t, s.limit)), t)
	case s.hold != nil:
		if s.hold.timeouts++; t.tooManyOverdue(s.hold.timeouts) {
			s.startLimit(now, float64(s.inFlight)/2)
		}
	}
}

// target returns the latency to aim for. A shorter queue would sometimes leave
// the engine idle, and a longer one would make slow answers late. It is higher
// for a small limit, so that replicas tend to equal limits.
func target(t *timing, limit float64) time.Duration {
	return t.usual + time.Duration(float64(t.slack())*(0.3+0.15/math.Sqrt(max(limit, 0.5))))
}

// adjust moves the limit after one call. A whole limit's worth of calls at most
// doubles it, or takes it halfway to what would have met the target.
func (s *saturation) adjust(now instant, latency time.Duration, t *timing) {
	aim, step := target(t, s.limit), min(s.limit, 1)
	if latency < aim {
		room := min(float64(aim-latency)/float64(aim-t.usual), 1)
		s.limit += step * room * (1 + room) / 2
	} else {
		s.limit = max(s.limit-step*float64(latency-aim)/float64(latency)*0.75, leastLimit)
	}
	s.pausedUntil = 0
	if s.limit < 1 {
		s.pausedUntil = now + min(time.Duration(float64(min(latency, t.patience()))*(1/s.limit-1)), longestPause)
	}
}

// doubtCuts takes a latency for the engine's own if halving the limit has not
// lowered it. Otherwise an engine that slows down while limited would starve.
func (s *saturation) doubtCuts(latency time.Duration, t *timing) {
	switch from := &s.cutFrom; {
	case latency < target(t, s.limit):
		from.limit = 0
	case from.limit == 0 || latency < from.latency-from.latency/8:
		from.limit, from.latency = s.limit, latency
	case s.limit <= max(from.limit/2, leastLimit):
		t.usual, from.limit = max(t.usual, (t.usual+min(latency, from.latency))/2), 0
	}
}
