package gate

import (
	"context"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// A lane is all that the gate knows of one engine.
type lane struct {
	gate  *Gate
	name  string
	rate  *rate  // nil unless declared
	quota *quota // nil unless declared

	firstCall sync.Once

	mu         sync.Mutex
	backlog    backlog
	timing     timing
	failures   failures
	saturation saturation
	suspension suspension
	free       *permit  // a list of used permits, so that a call allocates nothing
	news       []func() // log lines, which wait for mu to be released
}

// unlock releases mu, and only then calls the user's logger.
func (l *lane) unlock() {
	if l.news == nil {
		l.mu.Unlock()
		return
	}
	news := l.news
	l.news = nil
	l.mu.Unlock()
	for _, tell := range news {
		tell()
	}
}

// admit decides on one call. What costs nothing is asked first, so that a refused
// call uses up neither a turn nor quota.
func (l *lane) admit(ctx context.Context) (*permit, error) {
	limited := l.rate != nil || l.quota != nil
	l.firstCall.Do(func() { l.gate.unused.called(l.name, limited) })
	if l.quota != nil {
		if err := l.quota.check(); err != nil {
			return nil, err
		}
	}
	now, deadline := l.gate.now(), l.gate.deadline(ctx)

	l.mu.Lock()
	l.timing.asked(deadline - now)
	giveUp := now + l.timing.canWait(deadline-now)
	err := l.refusal(now)
	for err == nil {
		wait, held := l.saturation.holds(now, &l.backlog, &l.timing)
		if !held {
			break
		}
		now, err = l.waitHeld(ctx, now, min(now+wait, giveUp))
	}
	if err == nil && l.rate != nil {
		l.mu.Unlock()
		err = l.rate.wait(ctx, giveUp, deadline)
		now = l.gate.now()
		l.mu.Lock()
		if err == nil {
			err = l.refusal(now)
		}
	}
	if err != nil {
		l.mu.Unlock()
		return nil, err
	}
	p := l.issue(now, deadline)
	l.mu.Unlock()

	if l.quota != nil {
		if err := l.quota.take(ctx, deadline); err != nil {
			p.Done(engine.Verdict{Status: engine.StatusShed}, 0)
			return nil, err
		}
	}
	return p, nil
}

// refusal returns why a call may not go now, or nil. mu is held.
func (l *lane) refusal(now instant) error {
	if l.suspension.active() {
		return l.refuseUnlessTrial()
	}
	if l.saturation.full(now) {
		return l.saturated(now)
	}
	return nil
}

func (l *lane) saturated(now instant) error {
	return &engine.RefusedError{Cause: engine.CauseSaturated, Until: time.Now().Add(max(l.saturation.pausedUntil-now, l.timing.usual, noise))}
}

// waitHeld releases mu until the hold ends or wake comes, and then returns the
// time and any refusal.
func (l *lane) waitHeld(ctx context.Context, now, wake instant) (instant, error) {
	if wake <= now {
		return now, l.saturated(now)
	}
	over := l.saturation.hold.over
	l.mu.Unlock()
	err := sleep(ctx, wake-now, over, engine.CauseSaturated)
	l.mu.Lock()
	if now = l.gate.now(); err == nil {
		err = l.refusal(now)
	}
	return now, err
}

// issue lets a call through. mu is held.
func (l *lane) issue(now, deadline instant) *permit {
	p := l.free
	if p == nil {
		p = &permit{lane: l}
	}
	l.free = p.next
	p.number, p.sent, p.deadline, p.trial = l.backlog.add(now), now, deadline, nil
	l.saturation.inFlight++
	l.saturation.lastSent = now
	if l.suspension.active() {
		p.trial = l.startTrial(deadline - now)
	}
	return p
}

// A permit is one call in flight.
type permit struct {
	lane           *lane
	number         uint64 // in the backlog
	sent, deadline instant
	trial          *trial // nil for an ordinary call
	next           *permit
}

// Done implements [engine.Permit].
func (p *permit) Done(v engine.Verdict, latency time.Duration) {
	l := p.lane
	l.mu.Lock()
	l.saturation.inFlight--
	if v.Status == engine.StatusOK {
		l.answered(p, latency)
	} else {
		l.unanswered(p, v, latency)
	}
	if l.saturation.inFlight == 0 {
		l.saturation.release() // no answer is left to wait for
	}
	p.next, l.free = l.free, p
	l.unlock()
}

func (l *lane) answered(p *permit, latency time.Duration) {
	now, inOrder := p.sent+latency, l.backlog.answered(p.number)
	l.timing.answered(now, latency, l.saturation.limit == 0)
	l.saturation.answered(now, p.number, inOrder, latency, &l.timing)
	l.failures.answered()
	if inOrder {
		l.suspension.doubted, l.suspension.accuser = false, false
		if l.failures.leading = (streak{}); l.failures.reported > 0 {
			l.gate.fleet.tell(l)
		}
	}
	if p.trial != nil {
		l.trialPassed(p.trial)
	}
}

func (l *lane) unanswered(p *permit, v engine.Verdict, latency time.Duration) {
	now, how := p.sent+latency, l.fateOf(v, latency, p.deadline-p.sent)
	inBacklog := l.backlog.ended(p.number, how)
	if how.keptWaiting() {
		if beforeDeadline := now < p.deadline-noise; beforeDeadline && l.timing.longWait(latency) {
			l.timing.cutoff = latency
		}
		if latency > l.timing.overdue() {
			l.saturation.unanswered(now, latency, &l.timing)
		}
	}

	switch {
	case p.trial != nil && !how.isFailure():
		l.trialVoid(p.trial)
	case p.trial != nil:
		l.trialFailed(p.trial, v, latency)
	case !how.isFailure():
	case v.RetryAfter > 0:
		l.suspend(v)
	case !l.suspension.active():
		l.failures.failed(v, how)
		if inBacklog {
			l.weighFailure(now, p.number)
		}
	}
}

// fateOf says what a call that got no answer shows of the engine.
func (l *lane) fateOf(v engine.Verdict, latency, allowed time.Duration) fate {
	switch t := &l.timing; {
	case v.Status == engine.StatusShed, v.Reason == engine.ReasonBadRequest:
		return void
	case v.Status == engine.StatusCanceled, v.Reason == engine.ReasonLate:
		// The caller chose to stop, so this is never a failure. But a hung engine
		// may show itself in no other way.
		if t.longWait(latency) && (v.Reason == engine.ReasonLate || latency >= leastCancel) {
			return abandoned
		}
		return void
	case v.Status == engine.StatusTimeout:
		if allowed < t.usual+t.usual/4+5*time.Millisecond { // the engine never had a chance
			return void
		}
		return timedOut
	case restFor(v) != outageRest:
		return denied
	default:
		return failed
	}
}

// weighFailure suspends the engine if the failure of call n completes a streak.
func (l *lane) weighFailure(now instant, n uint64) {
	if s := l.backlog.streakAround(n); l.failures.tooLong(s, 1) {
		l.suspend(l.failures.typical(s))
	} else if !l.suspension.doubted {
		l.failures.lead(l.backlog.streakAround(l.backlog.first), now)
		l.gate.fleet.tell(l)
	}
}
