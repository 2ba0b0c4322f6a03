package gate

import (
	"time"

	"github.com/otelsearch/otelsearch/internal/gatestore"
)

// outgoing returns what the other replicas have yet to hear of this engine, and
// whether there will be more without another call.
//
// A streak is reported only once it has lasted for settle. The news of its end
// takes about that long to follow, so on a busy replica brief streaks would
// otherwise count for far more than their share of the time.
func (l *lane) outgoing(settle time.Duration) (ops []gatestore.Op, more bool) {
	if l.quota != nil {
		ops = l.quota.outgoing()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s, f, fleet := &l.suspension, &l.failures, l.gate.fleet

	stored := gatestore.Record{Kind: gatestore.Suspended, Engine: l.name, Value: s.stored}
	if s.unsent {
		ops = append(ops, gatestore.Swap(stored, s.Encode(), l.hearSuspension))
	} else if s.claim {
		// A claim takes effect only when Valkey answers with it.
		claim, now := s.Suspension, fleet.now()
		claim.Author, claim.Decided, claim.Until, claim.Trying, claim.Offered = fleet.id, now, s.due(), false, false
		claim.Held = now.Add(max(claim.Until.Sub(now), 0) + trialTurn)
		ops = append(ops, gatestore.Swap(stored, claim.Encode(), l.hearSuspension))
		s.claim = false
	}

	if l.saturation.unsent {
		l.saturation.unsent = false
		ops = append(ops, gatestore.Queue(l.name))
	}

	failed := f.leading.failed
	if !f.settled(l.gate.now(), settle) {
		failed, more = 0, true
	}
	if failed != f.reported {
		f.reported = failed
		ops = append(ops, gatestore.Streak(l.name, fleet.id, failed, l.hearStreaks))
	}
	return ops, more
}

// resend has all that this replica knows sent again, in case Valkey has lost it.
func (l *lane) resend() {
	if l.quota != nil {
		l.quota.resend()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s := &l.suspension
	s.unsent = s.unsent || s.active() && !s.private
	if l.failures.reported != 0 {
		l.failures.reported = -1
	}
	if s.unsent || l.failures.reported != 0 {
		l.gate.fleet.tell(l)
	}
}

// hearStreaks takes in the sum of all replicas' streaks.
func (l *lane) hearStreaks(sum int) {
	l.mu.Lock()
	defer l.unlock()
	f, fleet := &l.failures, l.gate.fleet.view()
	if f.leading.failed > 0 && f.tooLong(streak{failed: sum}, fleet.live+fleet.silent) {
		l.suspend(f.typical(f.leading))
	}
}

// hear takes in a record from Valkey.
func (l *lane) hear(record gatestore.Record) {
	switch record.Kind {
	case gatestore.Suspended:
		l.hearSuspension(record)
	case gatestore.Queued:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.saturation.warnedUntil = l.gate.now() + warningLasts - l.gate.fleet.now().Sub(record.Queued())
	case gatestore.Day, gatestore.Month:
		if l.quota != nil {
			l.quota.hear(record.Quota(), record.Kind)
		}
	}
}

func (l *lane) hearSuspension(record gatestore.Record) {
	l.mu.Lock()
	defer l.unlock()
	s, theirs := &l.suspension, record.Suspension()
	known := record.Value == s.stored
	s.stored = record.Value
	byOperator := theirs.Author == ""
	switch {
	case s.unsent && record.Value == s.Encode():
		s.unsent = false
	case s.unsent && (known || prevails(&s.Suspension, &theirs)):
		l.gate.fleet.tell(l)
	case known:
	case s.private && !byOperator && (theirs.Since.IsZero() || theirs.Until.Before(s.Until)):
	default:
		if theirs.Since.IsZero() {
			s.doubted, s.accuser = !byOperator && (s.doubted || s.accuser), false
		}
		s.unsent, s.private = false, false
		l.replace(theirs)
	}
}

// prevails reports whether this replica's decision stands against one that
// reached Valkey first. The later one does, except that neither an operator's word
// nor the time that an engine asked for is lost to a replica that had not heard.
func prevails(ours, theirs *gatestore.Suspension) bool {
	switch {
	case theirs.Author == ours.Author:
		return true
	case theirs.Author == "":
		return ours.Since.After(theirs.Decided)
	case ours.Author == "":
		return ours.Decided.After(theirs.Since)
	case ours.Asked && ours.Until.After(theirs.Until) && ours.Until.After(theirs.Decided):
		return true
	case theirs.Asked && theirs.Until.After(ours.Until) && theirs.Until.After(ours.Decided):
		return false
	default:
		return ours.Decided.After(theirs.Decided)
	}
}
