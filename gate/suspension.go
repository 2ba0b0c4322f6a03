package gate

import (
	"cmp"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/gatestore"
)

// A rest is the range of the time between trial calls. Within it, the time is
// restShare of how long the suspension has lasted.
type rest struct{ least, most time.Duration }

// restShare trades calls to an engine that is down against how soon traffic
// returns. It is below a half, to leave time for the trial and for its news.
const restShare = 0.3

var (
	outageRest  = rest{time.Second, 50 * time.Second}
	deniedRest  = rest{30 * time.Second, 10 * time.Minute} // someone has to mend a key, or lift a ban
	captchaRest = rest{2 * time.Minute, time.Hour}         // every call prolongs the suspicion
	quotaRest   = rest{5 * time.Minute, time.Hour}         // it comes back with a new period or a payment
)

// longestRest caps what an engine may ask for.
const longestRest = 24 * time.Hour

func restFor(v engine.Verdict) rest {
	switch {
	case v.Reason == engine.ReasonCaptcha:
		return captchaRest
	case v.Reason == engine.ReasonQuota:
		return quotaRest
	case v.Reason == engine.ReasonAuth, v.Status == engine.StatusBlocked:
		return deniedRest
	default:
		return outageRest
	}
}

// No call waits for Valkey to learn whether it is the trial, so the right to make
// the trial is settled beforehand. The author of the latest decision holds it
// until trialTurn after it is due. Then any replica that has to refuse a call
// claims it, in the background. If it is still unused trialOpen after it was due,
// calls are too few to collide, and any replica may make it.
const (
	trialTurn = time.Second
	trialOpen = 3 * time.Second

	// longestTrial is how long a trial that hangs keeps the next one back.
	longestTrial = 10 * time.Second
)

// suspension is the latest decision on resting an engine, and where it stands
// with the other replicas.
type suspension struct {
	gatestore.Suspension

	stored string // the record, as Valkey last told it
	unsent bool   // the decision is this replica's, and Valkey does not have it
	claim  bool   // this replica wants the next trial

	// One replica may have a bad key or no network while the others are well. If
	// it suspends the engine and another's trial passes, it is doubted until it
	// has an answer of its own, and its suspensions are private.
	accuser, doubted, private bool
}

func (s *suspension) active() bool { return !s.Since.IsZero() }

// due returns when the next trial may go.
func (s *suspension) due() time.Time {
	if s.Trying {
		return s.Held
	}
	return s.Until
}

// A trial is the one call that may end a suspension.
type trial struct{ since, started time.Time } // of the suspension, and of the call

// The methods below are called with mu held, except for resume.

// refuseUnlessTrial returns the refusal for a call to a suspended engine, or nil
// if the call may go.
func (l *lane) refuseUnlessTrial() error {
	s, fleet := &l.suspension, l.gate.fleet
	now, due := fleet.now(), s.due()
	if !s.InForce(now) {
		l.replace(gatestore.Suspension{})
		return nil
	}
	mine, held := s.Author == fleet.id, now.Before(s.Held)
	alone := s.private || fleet.alone()
	if !now.Before(due) && (alone || held && mine || !held && now.Sub(due) >= trialOpen) {
		return nil
	}
	if !alone && !s.claim && (!held || s.Offered && !mine) {
		s.claim = true
		fleet.tell(l)
	}
	wait := due.Sub(now)
	if wait <= 0 || s.Trying {
		wait = trialTurn
	}
	return &engine.RefusedError{Cause: engine.CauseSuspended, Reason: s.Reason, Until: time.Now().Add(wait)}
}

// suspend rests the engine, or rests it for longer if v asks for that.
func (l *lane) suspend(v engine.Verdict) {
	s, now := &l.suspension, l.gate.fleet.now()
	next := gatestore.Suspension{Since: now}
	if s.InForce(now) {
		next.Since, next.Trials = s.Since, s.Trials
	}
	next = withRest(next, v, now, 0)
	// Calls that were in flight together ask for much the same time.
	if s.InForce(now) && next.Until.Sub(s.Until) < noise {
		return
	}
	if !s.active() {
		s.private = s.doubted
	}
	s.accuser = true
	l.decide(next)
}

// withRest sets when the next trial is due, after a call that took latency has
// failed with v.
func withRest(s gatestore.Suspension, v engine.Verdict, now time.Time, latency time.Duration) gatestore.Suspension {
	wait := min(v.RetryAfter, longestRest)
	if s.Asked = wait > 0; !s.Asked {
		r := restFor(v)
		lasted := now.Sub(s.Since) - latency
		wait = max(min(max(time.Duration(restShare*float64(lasted)), r.least), r.most)-latency, 0)
	}
	s.Status, s.Reason, s.Trying = v.Status, v.Reason, false
	s.Until = now.Add(wait)
	s.Held = s.Until.Add(trialTurn)
	return s
}

func (l *lane) startTrial(allowed time.Duration) *trial {
	next, now := l.suspension.Suspension, l.gate.fleet.now()
	next.Trying, next.Offered = true, false
	next.Held = now.Add(min(allowed, longestTrial) + pollEvery)
	l.decide(next)
	return &trial{next.Since, l.suspension.Decided}
}

func (l *lane) trialPassed(t *trial) {
	s := &l.suspension
	if askedAgain := s.Asked && s.Until.After(l.gate.fleet.now()); s.Since.Equal(t.since) && !askedAgain {
		l.decide(gatestore.Suspension{})
	}
}

func (l *lane) trialFailed(t *trial, v engine.Verdict, latency time.Duration) {
	if s := &l.suspension; s.Decided.Equal(t.started) {
		next := withRest(s.Suspension, v, l.gate.fleet.now(), latency)
		next.Trials++
		next.Offered = true
		s.accuser = true
		l.decide(next)
	} else if v.RetryAfter > 0 {
		l.suspend(v)
	}
}

// trialVoid lets the next call be the trial, since this one showed nothing.
func (l *lane) trialVoid(t *trial) {
	if next := l.suspension.Suspension; next.Decided.Equal(t.started) {
		next.Trying, next.Until = false, l.gate.fleet.now()
		next.Held = next.Until.Add(trialTurn)
		l.decide(next)
	}
}

// resume ends a suspension at an operator's word.
func (l *lane) resume() bool {
	l.mu.Lock()
	defer l.unlock()
	s := &l.suspension
	if !s.InForce(l.gate.fleet.now()) {
		return false
	}
	s.private, s.doubted, s.accuser = false, false, false
	l.decide(gatestore.Suspension{})
	s.Author = ""
	return true
}

// decide puts this replica's decision in force, and has it shared.
func (l *lane) decide(next gatestore.Suspension) {
	s, fleet := &l.suspension, l.gate.fleet
	next.Author, next.Decided = fleet.id, fleet.now()
	log, name, private := l.gate.log, l.name, s.private
	switch was := s.Suspension; {
	case !s.active():
		l.news = append(l.news, func() {
			log.Warn("otelsearch: engine suspended", "engine", name, "why", next.Why(),
				"until", next.Until, "this_replica_only", private)
		})
	case next.Since.IsZero():
		l.news = append(l.news, func() {
			log.Info("otelsearch: engine resumed", "engine", name, "after", next.Decided.Sub(was.Since).Round(time.Millisecond))
		})
	}
	l.replace(next)
	if s.unsent = !private; s.unsent {
		fleet.tell(l)
	}
}

// replace puts a decision in force, whoever made it.
func (l *lane) replace(next gatestore.Suspension) {
	s := &l.suspension
	was := s.Suspension
	s.Suspension, s.claim = next, false
	if next.Trials > 0 || next.Asked {
		l.failures.recent = streak{} // those failures were not the ordinary kind
	}
	if was.Since.IsZero() == next.Since.IsZero() {
		return
	}

	// Calls sent before this moment have had their say.
	l.backlog.clear()
	l.failures.leading = streak{}
	l.saturation.release()
	if !s.active() {
		s.private = false
		if was.Status == engine.StatusTimeout && next.Author != "" {
			// It may have been saturated, so let traffic grow back rather than rush.
			l.saturation.startLimit(l.gate.now(), max(cmp.Or(l.saturation.limit, l.timing.capacity()), 0.5))
		}
	}
}
