package gate

import (
	"cmp"
	"math"
	"net/http"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
)

// A rest is the time between trial calls: a fifth of the suspension so far, within these bounds.
// With the time for the trial and its news, traffic is back within about 30% of an outage.
const (
	shortestRest    = 500 * time.Millisecond
	longestRest     = 8 * time.Second
	longestDenial   = 2 * time.Minute // for a ban or a dead key, which retrying does not mend
	presumedLatency = time.Second     // of an engine that has never answered
)

// A long suspension also lets a share of the calls through as trials. The failures may
// all be a bot's, and a user would otherwise have to be the first to come after a rest.
const (
	earlyShare, earlyShareFrom = 0.02, 2 * time.Minute
	lateShare, lateShareFrom   = 0.1, time.Hour
)

type state uint8

const (
	closed   state = iota // calls pass
	open                  // calls are refused until a rest is over
	halfOpen              // a few calls pass, as trials
	waiting               // calls are refused until a time that a rate limit named, and then pass
)

// A breaker is a circuit breaker. It reads no clock, and is not safe for concurrent use.
type breaker struct {
	state  state
	usual  baseline
	streak streak
	suspension

	lastFailure instant
	cause       engine.Verdict // of the last failure
}

// A suspension is the part of a breaker that is zero while it is closed.
type suspension struct {
	since  instant
	tried  instant // when the latest rest began
	turn   instant // when a trial last went because it was due; peers hear of no others
	wanted instant // when a call last asked to go
	until  instant // the end of a named wait
	trials int     // left, while half-open
	draw   float64 // the latest term of the sequence that picks the share of trials

	// lull is the time in which a trial was long overdue, for want of calls. The trouble
	// may not have lasted through it, so it does not lengthen the rests.
	lull time.Duration

	peers peers
}

// peers are the other replicas that suspend the engine for the same outage. They take
// turns at the trials that are due, the longest waiting first, so that a fleet makes no
// more of those than one replica would.
type peers struct {
	count, queued int // how many there are, and how many of them find a queue

	since   instant // when the latest of them opened
	turn    instant // the latest of their turns
	ahead   int     // how many have their turn before this replica
	expires instant // after this the news is too old to act on
}

// An outcome is how one call ended.
type outcome struct {
	engine.Verdict
	now      instant
	latency  time.Duration
	patience time.Duration // of a call that ran out of time; otherwise never
	pending  int           // calls in flight that may yet bring the engine's first answer
}

// admit reports whether a call whose deadline is patience away may go, and whether it is a trial.
func (b *breaker) admit(now instant, patience time.Duration) (ok, trial bool) {
	if b.state == closed {
		return true, false
	}
	idle := now - b.wanted
	b.lull += max(min(idle, now-b.due(now))-longestRest, 0)
	b.wanted = now
	switch {
	case b.state == waiting:
		return now >= b.until, false
	case b.usual.answers == 0 && b.streak.patience < min(patience/2, presumedLatency):
		return true, false // the engine may only need more time than it has been given
	case b.state == open && now >= b.due(now):
		// Trials that went unused are made up, so that an old suspension refuses no burst.
		b.state, b.turn, b.trials = halfOpen, now, b.usual.trials()+int(idle/b.rest(b.tried))
	case b.state == open && b.sampled(now):
		b.trials = 1
	case b.state == open:
		return false, false
	}
	if b.trials--; b.trials == 0 {
		b.state, b.tried = open, now // so a trial that never ends holds up no other
	}
	return true, true
}

// sampled reports whether a call that comes during a rest is in the share that goes as
// trials. Steps of the golden ratio make a low-discrepancy sequence, which spreads the
// trials evenly and, unlike every tenth call, cannot keep in step with a regular bot.
func (b *breaker) sampled(now instant) bool {
	lasted := now - b.since - b.lull
	if lasted < earlyShareFrom || now-b.tried < shortestRest {
		return false
	}
	_, b.draw = math.Modf(b.draw + math.Phi)
	return b.draw < earlyShare || b.draw < lateShare && lasted >= lateShareFrom
}

// due returns when the next call may go, at the latest. Peers take their turns first.
func (b *breaker) due(now instant) instant {
	switch {
	case b.state == waiting:
		return b.until
	case b.state == halfOpen:
		return b.wanted
	case now < b.peers.expires:
		turn := max(b.turn, b.peers.turn)
		return turn + b.rest(turn)*time.Duration(1+b.peers.ahead)
	}
	return b.tried + b.rest(b.tried)
}

// rest returns the length of a rest that begins at an instant.
func (b *breaker) rest(from instant) time.Duration {
	longest := longestRest
	if why := b.cause.Reason; b.cause.Status == engine.StatusBlocked ||
		why == engine.ReasonAuth || why == engine.ReasonQuota || why == engine.ReasonBadRequest {
		longest = longestDenial
	}
	return min(max((from-b.since-b.lull)/5, shortestRest), longest)
}

// answered closes the breaker, unless the call was sent before a named wait ended.
func (b *breaker) answered(now instant, latency time.Duration) {
	b.usual.add(now, latency, b.streak.failures)
	b.streak = streak{}
	switch {
	case b.state == closed:
	case now-latency >= b.until:
		b.state, b.suspension = closed, suspension{}
	default:
		b.since, b.lull = b.tried, 0 // any earlier trouble is over, and only the wait remains
	}
}

// resume ends a suspension that began by an instant, and reports whether there was one.
func (b *breaker) resume(by instant) bool {
	if b.state == closed || b.since > by {
		return false
	}
	*b = breaker{usual: b.usual}
	return true
}

// void takes back a trial that showed nothing, so that the next call can make it.
func (b *breaker) void() {
	if b.state == open {
		b.state, b.trials = halfOpen, 1
	}
}

// failed takes in a failure, and reports whether it counts as one.
func (b *breaker) failed(o *outcome) bool {
	s := &b.streak
	if o.Reason == engine.ReasonBadRequest {
		if s.badRequest = cmp.Or(s.badRequest, o.now); o.now-s.badRequest < badRequestGrace {
			return false
		}
	}
	if o.patience < b.usual.latency {
		return false // the caller gave the engine less time than it needs
	}
	if s.failures++; s.failures == 1 {
		s.began, s.first = b.usual.silentSince(o.now-o.latency), o.now
	}
	s.patience = max(s.patience, o.patience)

	// An engine that sheds a few calls may give each a 503 with a stock Retry-After. So a
	// repeated one only opens the breaker, and its wait is kept if a trial gets it too.
	tripped := b.state == open || b.state == halfOpen
	trial, wait := tripped && o.now-o.latency >= b.since, callpath.NamedWait(o.Verdict)
	switch {
	case wait > 0 && (o.HTTPStatus < http.StatusInternalServerError || trial):
		b.suspend(waiting, o.now)
		b.until, b.streak = max(b.until, o.now+wait), streak{}
	case o.now < b.until:
		return true // the wait keeps its own cause
	case b.state == halfOpen && trial:
		if b.trials = min(b.trials, b.usual.trials()-1); b.trials == 0 {
			b.state, b.tried = open, o.now
		}
	case !tripped && s.failures > o.pending && (s.showsOutage(o.now, &b.usual) || wait > 0 && s.exceeds(2, &b.usual)):
		b.suspend(open, o.now)
	}
	b.lastFailure, b.cause = o.now, o.Verdict
	return true
}

func (b *breaker) suspend(to state, now instant) {
	b.state, b.since, b.tried, b.turn, b.wanted = to, cmp.Or(b.since, now), now, now, now
}

// hear takes in the peers' trouble. A replica whose own calls have failed, and that
// has had no answer since a peer opened, needs no streak of its own.
func (b *breaker) hear(p peers, now instant) {
	if b.state == closed && p.since > b.usual.answered && b.streak.failures >= b.usual.trials() {
		b.suspend(open, now)
	}
	if b.state != closed {
		b.peers = p
	}
}

// suspects reports whether the peers' news is worth asking for.
func (b *breaker) suspects(now instant) bool {
	return b.state == closed && b.streak.exceeds(2, &b.usual) && now-b.streak.began >= leastSpan
}
