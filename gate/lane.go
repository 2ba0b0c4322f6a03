package gate

import (
	"cmp"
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
	err := l.refusal(now)
	if err == nil && (l.rate != nil || l.saturation.inFlight > 0) {
		now, err = l.wait(ctx, now, deadline)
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
	l.saturation.heedWarning(now, &l.backlog, &l.timing)
	if l.saturation.full(now) {
		return l.saturated(now)
	}
	return nil
}

func (l *lane) saturated(now instant) error {
	wait := max(l.saturation.pausedUntil-now, l.timing.usual, noise)
	return &engine.RefusedError{Cause: engine.CauseSaturated, Until: time.Now().Add(wait)}
}

// wait keeps a call through any hold and until its turn, and returns the time and
// any refusal. mu is held, except while it waits.
func (l *lane) wait(ctx context.Context, now, deadline instant) (instant, error) {
	giveUp := now + l.timing.canWait(deadline-now)
	now, err := l.hold(ctx, now, giveUp)
	if err != nil || l.rate == nil {
		return now, err
	}
	l.mu.Unlock()
	err = l.rate.wait(ctx, giveUp, deadline)
	l.mu.Lock()
	if now = l.gate.now(); err == nil {
		err = l.refusal(now)
	}
	return now, err
}

// hold keeps a call for as long as saturation holds it.
func (l *lane) hold(ctx context.Context, now, giveUp instant) (_ instant, err error) {
	for err == nil {
		wait, held := l.saturation.holds(now, &l.backlog, &l.timing)
		if !held {
			break
		}
		h := l.saturation.hold
		if now >= giveUp { // it can wait for no better evidence
			if h.suggestsQueue(&l.timing) {
				err = l.saturated(now)
			}
			break
		}
		l.mu.Unlock()
		err = sleep(ctx, min(wait, giveUp-now), h.over, engine.CauseSaturated)
		l.mu.Lock()
		if now = l.gate.now(); err == nil {
			err = l.refusal(now)
		}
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
	p.load = l.saturation.send(now)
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
	load           float64 // calls in flight when it was sent
	trial          *trial  // nil for an ordinary call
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
	if l.saturation.unsent {
		l.gate.fleet.tell(l)
	}
	if l.saturation.inFlight == 0 {
		l.saturation.release() // no answer is left to wait for
	}
	p.next, l.free = l.free, p
	l.unlock()
}

func (l *lane) answered(p *permit, latency time.Duration) {
	now, inOrder := p.sent+latency, l.backlog.answered(p.number)
	unqueued := l.saturation.limit == 0 || p.load <= 1 && l.gate.fleet.view().live == 1
	l.timing.answered(now, latency, unqueued)
	if inOrder {
		l.timing.frontLatency, l.timing.frontLoad = latency, p.load
	}
	if s := &l.saturation; s.limit > 0 || s.hold != nil {
		s.answered(now, p.number, p.load, latency, &l.timing)
	}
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
	now, how := p.sent+latency, l.fateOf(p, v, latency)
	inBacklog := l.backlog.ended(p.number, how)
	if v.Reason == engine.ReasonLate {
		l.timing.firstLate = cmp.Or(l.timing.firstLate, now)
	}
	if how.keptWaiting() {
		if beforeDeadline := now < p.deadline-noise; beforeDeadline && l.timing.longWait(latency) {
			l.timing.cutoff = latency
		}
		if inBacklog && latency > max(l.timing.overdue(), l.timing.patience()*3/4) {
			l.saturation.unanswered(now, p.load, latency, &l.timing)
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
func (l *lane) fateOf(p *permit, v engine.Verdict, latency time.Duration) fate {
	switch t := &l.timing; {
	case v.Status == engine.StatusShed, v.Reason == engine.ReasonBadRequest:
		return void
	case v.Reason == engine.ReasonLate && t.keepsMissing(p.sent, latency):
		return timedOut
	case v.Status == engine.StatusCanceled, v.Reason == engine.ReasonLate:
		// The caller chose to stop, so this is no failure. But a hung engine may
		// show itself in no other way.
		if t.longWait(latency) && (v.Reason == engine.ReasonLate || latency >= leastCancel) {
			return abandoned
		}
		return void
	case v.Status == engine.StatusTimeout:
		if t.tooShort(p.deadline - p.sent) {
			return void
		}
		if l.saturation.limit > 0 && p.sent < t.lastOverdue { // the engine is answering, and the limit will see to its queue
			return abandoned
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
