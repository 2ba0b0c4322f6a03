package gate

import (
	"time"

	"github.com/otelsearch/otelsearch/internal/gatestore"
)

const (
	// A replica that rests an engine says every heartbeat that it still has calls to
	// make. After active without that, it loses its turn at the trials.
	heartbeat = 2 * time.Second
	active    = 5 * time.Second

	// While an engine is suspended, news is asked for at a pace within these bounds.
	quickestPace = 250 * time.Millisecond
	slowestPace  = time.Minute

	// repeatEvery is how often a replica repeats a note that changes with every call.
	repeatEvery = 20 * time.Second

	// stale is the age at which news is no longer worth telling.
	stale = time.Hour
)

// shared holds the notes on one engine that this replica has told and heard.
type shared struct {
	heard   gatestore.Notes
	trouble gatestore.Trouble // as last told
	ordered time.Time         // when it last repeated an operator's order, by Valkey's clock
}

// trouble returns this replica's suspension of the engine, with times by c.
func (l *lane) trouble(c clock, now instant) gatestore.Trouble {
	b, ofAccount := l.suspension()
	if b.state == closed {
		return gatestore.Trouble{At: c.time(now)}
	}
	l.engine.mu.Lock()
	queued := l.diagnosis.own
	l.engine.mu.Unlock()
	return gatestore.Trouble{
		At: c.time(max(b.wanted, b.tried)), Since: c.time(b.since), Tried: c.time(b.tried), Until: c.time(b.due(now)),
		Status: b.cause.Status, Reason: b.cause.Reason, Account: ofAccount, Asked: b.state == waiting, Queued: queued,
	}
}

// untold returns the notes that the others should hear.
func (l *lane) untold(k *link, now instant) (n gatestore.Notes) {
	s, present := &l.shared, k.clock.time(now)

	t, told := l.trouble(k.clock, now), s.trouble
	beat := !t.Since.IsZero() && t.At.Sub(told.At) >= heartbeat
	if t.At.Before(told.At) {
		t.At = told.At // or Valkey would keep the earlier note
	}
	if told.At = t.At; t != told || beat {
		n.Replicas = map[string]gatestore.Trouble{k.id: t}
	}

	// An answer ends the others' outage, or shows that their trouble is their own.
	for _, t := range s.heard.Replicas {
		if !s.heard.Current(t, present) {
			continue
		}
		sent := k.clock.time(l.circuit(t.Account).snapshot().usual.sent).Truncate(time.Millisecond)
		known := s.heard.Answered.After(t.Since) && sent.Sub(s.heard.Answered) < repeatEvery
		if !known && sent.After(t.Since) && sent.After(n.Answered) && present.Sub(sent) < stale {
			n.Answered = sent
		}
	}

	if at := instant(l.lastLimited.Load()); now-at < repeatEvery && k.clock.time(at).Sub(s.heard.Limited) > repeatEvery {
		n.Limited = k.clock.time(at)
	}

	// An order is repeated in case Valkey has missed it, or has lost its data.
	order := *l.order.Load()
	missed := !s.heard.Order.At.IsZero() && s.heard.Order.At.UnixMilli() < order.At.UnixMilli() && present.Sub(order.At) < stale
	if missed || present.Before(order.Until) && k.clock.time(instant(l.lastHalted.Load())).Sub(s.ordered) > repeatEvery {
		n.Order = order
	}
	return n
}

// told notes that Valkey has taken n.
func (l *lane) told(n gatestore.Notes, id string) {
	if t, ok := n.Replicas[id]; ok {
		l.shared.trouble = t
	}
	if !n.Order.At.IsZero() {
		l.shared.ordered = l.gate.link.clock.time(l.gate.now())
	}
}

func (l *lane) circuit(ofAccount bool) *circuit {
	if ofAccount {
		return &l.mainAccount().circuit
	}
	return &l.engine
}

// hear acts on the latest notes: an operator's order, and the other replicas' trouble.
func (l *lane) hear(k *link, now instant) {
	heard := &l.shared.heard
	order, known := heard.Order, l.order.Load()
	same := order.At.Equal(known.At) && order.Until.Equal(known.Until)
	if !same && !order.At.Before(known.At) && l.order.CompareAndSwap(known, &order) {
		if order.Until.IsZero() {
			l.resume(k.clock.instant(order.At) + time.Millisecond) // the stamp is rounded down
		} else if until := k.clock.instant(order.Until); until > now {
			l.halted.Store(int64(until))
			l.lastHalted.Store(int64(now))
			l.gate.log.Info("otelsearch: an operator has suspended an engine", "engine", l.name)
		} else {
			l.halted.Store(0)
		}
	}
	if len(heard.Replicas) == 0 {
		return
	}
	for _, ofAccount := range [...]bool{false, true} {
		c := l.circuit(ofAccount)
		l.update(c, now, func() {
			p := peersOf(&c.breaker, ofAccount, heard, k, now)
			if !ofAccount && c.state != closed {
				l.diagnosis.vote(p)
			}
			c.hear(p, now)
		})
	}
}

// peersOf returns the replicas that share b's outage. Once any replica has had an
// answer, there are none: each then makes its own trial, which is long overdue.
func peersOf(b *breaker, ofAccount bool, heard *gatestore.Notes, k *link, now instant) (p peers) {
	answered := k.clock.instant(heard.Answered)
	if b.state != closed && answered > b.since {
		return p
	}
	for id, t := range heard.Replicas {
		at, since, tried := k.clock.instant(t.At), k.clock.instant(t.Since), k.clock.instant(t.Tried)
		if id == k.id || t.Account != ofAccount || t.Asked || !heard.Current(t, k.clock.time(now)) ||
			now-at > active || since < max(answered, b.usual.answered) {
			continue
		}
		p.count, p.queued = p.count+1, p.queued+int(oneIf(t.Queued))
		p.since, p.tried, p.expires = max(p.since, since), max(p.tried, tried), max(p.expires, at+active)
		if tried < b.tried || tried == b.tried && id < k.id {
			p.ahead++
		}
	}
	return p
}

// pace returns how soon the lane needs news. While the engine is suspended, that is
// a fraction of a rest, so that a recovery is soon heard of. Without calls it slows.
func (l *lane) pace(now instant) time.Duration {
	var rest, idle time.Duration
	if b, _ := l.suspension(); instant(l.halted.Load()) > now {
		rest, idle = never, now-instant(l.lastHalted.Load())
	} else if idle = now - b.wanted; b.state != closed && (idle < active || now < b.due(now)) {
		rest = max(b.rest(b.tried), b.until-now)
	} else {
		return never
	}
	return min(max(min(rest/16, checkEvery), idle/8, quickestPace), slowestPace)
}
