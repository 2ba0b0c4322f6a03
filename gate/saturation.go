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

	// liftAfter is how long a limit lasts once it refuses nothing and no answer is overdue.
	liftAfter = 5 * time.Second

	// warningLasts is how long the news of a queue makes other replicas quick to limit.
	warningLasts = 2 * time.Second

	// doubtEvery is how often a steady limit is put to the test, which briefly lengthens
	// the engine's queue.
	doubtEvery = 30 * time.Second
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
// a third of the callers' patience, and refuses the rest. It warns the other
// replicas, but they need not agree on limits: all see the latency of the one queue.
type saturation struct {
	inFlight int
	lastSent instant

	hold *hold // nil unless holding

	limit       float64 // zero unless limiting
	pausedUntil instant
	lastNeeded  instant
	doubt       doubt

	unsent      bool    // this replica has found a queue, and has yet to warn the others
	warnedUntil instant // the end of the latest such warning
}

// A doubt is a test of whether the latency that a limit fights is a queue's at all.
type doubt struct {
	due         instant
	peak        float64       // the highest limit since the last doubt
	failed      bool          // the last one did, so none begins before due
	usual, mean time.Duration // as they were when it began; zero until then
}

// limitAt returns the limit, or zero if there is none or the next call will lift it.
func (s *saturation) limitAt(now instant) float64 {
	if now-s.lastNeeded > liftAfter {
		return 0
	}
	return s.limit
}

// full reports whether the limit leaves no room for a call.
func (s *saturation) full(now instant) bool {
	if s.limit == 0 {
		return false
	}
	s.limit = s.limitAt(now)
	full := s.limit > 0 && (float64(s.inFlight) >= max(math.Round(s.limit), 1) || now < s.pausedUntil)
	if full {
		s.lastNeeded = now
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
		s.hold = &hold{over: make(chan struct{}), first: b.first, last: b.next - 1}
	}
	wait := s.lastSent + 2*t.overdue() - now
	return wait, wait > 0
}

// send notes a call, and returns the load that it makes.
func (s *saturation) send(now instant) (load float64) {
	s.inFlight++
	s.lastSent = now
	if s.limit > 0 && s.limit < 1 {
		return s.limit
	}
	return float64(s.inFlight)
}

func (s *saturation) release() {
	if s.hold != nil {
		close(s.hold.over)
		s.hold = nil
	}
}

func (s *saturation) startLimit(now instant, limit float64) {
	s.release()
	s.limit, s.pausedUntil, s.lastNeeded = max(limit, leastLimit), 0, now
	s.doubt = doubt{due: now + doubtEvery}
}

// answered learns from the answer to call n, while holding or limiting.
func (s *saturation) answered(now instant, n uint64, load float64, latency time.Duration, t *timing) {
	switch h := s.hold; {
	case s.limit > 0:
		s.adjust(now, load, min(latency, t.frontLatency), t)
		s.doubtQueue(now, t)
	case latency <= t.overdue():
		s.release()
	case n >= h.first:
		if h.note(n, latency); h.showsQueue(t) {
			s.limitToQueue(now, t)
		} else if h.showsNoQueue(t) {
			t.usual = max(t.usual, h.quickest)
			s.release()
		}
	}
}

// unanswered learns from a call that was overdue when it ended without an answer.
func (s *saturation) unanswered(now instant, load float64, waited time.Duration, t *timing) {
	switch {
	case s.limit > 0:
		if s.doubt.mean != 0 {
			t.usual = min(t.usual, s.doubt.usual)
		}
		s.doubt = doubt{due: now + doubtEvery}
		s.adjust(now, load, max(waited, 3*target(t, s.limit)), t)
	case s.hold != nil:
		if s.hold.unanswered++; s.hold.suggestsQueue(t) || t.tooManyOverdue(s.hold.unanswered) {
			s.limitToQueue(now, t)
		}
	}
}

// heedWarning starts a limit on little evidence, if another replica has just found
// a queue. One with few calls would take seconds to be sure by itself.
func (s *saturation) heedWarning(now instant, b *backlog, t *timing) {
	if now < s.warnedUntil && s.limit == 0 && (t.frontLatency > t.overdue() || b.waiting(now-t.overdue()) > 0) {
		s.limitToQueue(now, t)
	}
}

// limitToQueue starts a limit, with a pause for the queue to drain. Calls that have
// timed out are taken to be in it still.
func (s *saturation) limitToQueue(now instant, t *timing) {
	queued := s.inFlight
	if s.hold != nil {
		queued += s.hold.unanswered
	}
	s.startLimit(now, t.capacity())
	s.pausedUntil = now + min(time.Duration(queued)*t.perCall()-target(t, s.limit), longestPause)
	s.unsent = now >= s.warnedUntil
}

// target returns the latency to aim for. A shorter queue would sometimes leave
// the engine idle, and a longer one would make slow answers late. It is higher
// for a small limit, so that replicas tend to equal limits. The usual latency is
// only a floor, since replicas measure it differently, and the one with the highest
// target would crowd out the rest.
func target(t *timing, limit float64) time.Duration {
	share := 0.25 + 0.2/math.Sqrt(max(limit, 0.5))
	return max(time.Duration(share*float64(t.patience())), t.usual+max(t.usual/6, noise))
}

// adjust moves the limit after one call. A whole limit's worth of calls at most
// doubles it, and never takes it past what would have met the target. A small
// limit grows more slowly, since it is probably one of many.
func (s *saturation) adjust(now instant, load float64, latency time.Duration, t *timing) {
	aim, step := target(t, s.limit), min(s.limit, 1)
	if latency < aim {
		room := min(float64(aim-latency)/float64(aim-t.usual), 1)
		if inUse := s.limit < 2*load; inUse || room > 0.9 {
			s.limit += step * min(room*min(0.25+s.limit/8, 1), float64(aim)/float64(latency)-1)
		}
	} else {
		load = max(load, s.limit) // or one slow call that went alone would take most of the limit
		fit := min(load*float64(aim)/float64(latency), s.limit)
		s.limit = max(s.limit-(s.limit-fit)/max(load, 1.25), leastLimit)
	}
	if latency > t.overdue() {
		s.lastNeeded = max(s.lastNeeded, now)
	}
	if s.limit < 1 {
		s.pausedUntil = now + min(time.Duration(float64(min(latency, t.patience()))*(1/s.limit-1)), longestPause)
	}
}

// doubtQueue takes the present latency for the engine's own, which raises the
// target, and goes back on that if the latency follows. It does so when the limit
// has fallen far, and otherwise seldom. Without it, an engine that became slower
// while limited would be starved for good.
func (s *saturation) doubtQueue(now instant, t *timing) {
	d := &s.doubt
	d.peak, d.failed = max(d.peak, s.limit), d.failed && now < d.due
	fallen := s.limit < d.peak/4-1 && !d.failed
	steady := now > d.due && t.mean < target(t, s.limit)+t.spread
	switch {
	case d.mean == 0 && (fallen || steady) && t.mean > t.usual:
		d.usual, d.mean, t.usual = t.usual, t.mean, t.mean
	case d.mean != 0 && t.mean > d.mean+max(t.slack()/5, t.spread):
		t.usual = min(t.usual, d.usual)
		*d = doubt{due: now + doubtEvery, failed: true}
	}
}
