package gate

import (
	"time"

	"github.com/otelsearch/otelsearch/internal/gatestore"
)

const (
	// A replica that suspends an engine says every heartbeat that it still has calls to
	// make. After active without that, it loses its turn at the trials.
	heartbeat = 2 * time.Second
	active    = 5 * time.Second

	// While an engine is suspended, news is asked for at a pace within these bounds.
	quickestPace = 250 * time.Millisecond
	slowestPace  = time.Minute

	// repeatEvery is how often a replica repeats a note that changes with every call, and
	// checks that Valkey still has an operator's suspension.
	repeatEvery = 20 * time.Second

	// stale is the age at which news is no longer worth telling.
	stale = time.Hour
)

// suspension returns the breaker that keeps calls from the engine as a whole, and whether
// that is its main account's. If there is none, the breaker is closed. The lock is held.
func (l *lane) suspension(main *account) (b breaker, ofAccount bool) {
	b, other := l.engine.breaker, main.breaker
	if ofAccount = b.state == closed || other.state != closed && other.lastFailure > b.lastFailure; ofAccount {
		b, other = other, b
	}
	if other.state != closed { // One trouble has turned into another.
		b.since = min(b.since, other.since)
	}
	return b, ofAccount
}

// trouble returns the suspension as a note, with times by c. The lock is held.
func (l *lane) trouble(main *account, c clock, now instant) gatestore.Trouble {
	b, ofAccount := l.suspension(main)
	if b.state == closed {
		return gatestore.Trouble{At: c.time(now)}
	}
	return gatestore.Trouble{
		At: c.time(max(b.wanted, b.tried)), Since: c.time(b.since), Tried: c.time(b.turn), Until: c.time(b.due(now)),
		Status: b.cause.Status, Reason: b.cause.Reason, Account: ofAccount, Asked: b.state == waiting, Queued: l.diagnosis.own,
	}
}

// tell returns this replica's notes on an engine, where they differ from those in Valkey.
func (k *link) tell(l *lane, heard gatestore.Notes) (n gatestore.Notes) {
	main := l.mainAccount()
	l.lock(main)
	defer l.unlock(main)
	now := k.gate.now()
	present := k.clock.time(now)

	// A suspension is told when it changes, and as a heartbeat while it has calls.
	t, told := l.trouble(main, k.clock, now), heard.Replicas[k.id]
	beat := !t.Since.IsZero() && t.At.Sub(told.At) >= heartbeat
	if t.At.Before(told.At) {
		t.At = told.At // or Valkey would keep the earlier note
	}
	if told.At = t.At; (t != told || beat) && present.Before(t.Lapses()) {
		n.Replicas = map[string]gatestore.Trouble{k.id: t}
	}

	// An answer ends the others' outage, or shows that their trouble is their own.
	for _, t := range heard.Current(present) {
		sent := k.clock.time(l.engine.usual.sent)
		if t.Account {
			sent = k.clock.time(main.usual.sent)
		}
		sent = sent.Truncate(time.Millisecond)
		known := heard.Answered.After(t.Since) && sent.Sub(heard.Answered) < repeatEvery
		if !known && sent.After(t.Since) && sent.After(n.Answered) && present.Sub(sent) < stale {
			n.Answered = sent
		}
	}

	if at := k.clock.time(l.lastLimited); now-l.lastLimited < repeatEvery && at.Sub(heard.Limited) > repeatEvery {
		n.Limited = at
	}

	// Valkey may have missed an order, or have lost its data.
	if l.order.At.Sub(heard.Order.At) >= time.Millisecond && (now < l.pausedUntil || present.Sub(l.order.At) < stale) {
		n.Order = l.order
	}
	return n
}

// hear acts on an engine's notes: an operator's order, and the other replicas' trouble.
func (k *link) hear(l *lane, heard gatestore.Notes) {
	main, order := l.mainAccount(), heard.Order
	l.lock(main)
	now, ordered := k.gate.now(), order.At.After(l.order.At)
	if ordered {
		l.order, l.pausedUntil, l.lastPaused = order, k.clock.instant(order.Until), now
	}
	if now < l.pausedUntil { // Only reading everything shows that Valkey has lost the order.
		k.reread = min(k.reread, now+repeatEvery)
	}
	p := k.peers(&l.engine, heard, now)
	l.diagnosis.vote(p)
	l.engine.hear(p, now)
	main.hear(k.peers(&main.circuit, heard, now), now)
	l.unlock(main)

	if ordered && order.Until.IsZero() {
		l.resume(k.clock.instant(order.At) + time.Millisecond) // The stamp is rounded down.
	} else if ordered && now < k.clock.instant(order.Until) {
		k.gate.log.Info("otelsearch: an operator has suspended an engine", "engine", l.name)
	}
}

// peers returns the replicas that share c's outage. Once any replica has had an
// answer, there are none: each then makes its own trial, which is long overdue.
func (k *link) peers(c *circuit, heard gatestore.Notes, now instant) (p peers) {
	answered := k.clock.instant(heard.Answered)
	if c.state != closed && answered > c.since {
		return peers{expires: never} // so that the rest runs from its last turn, and not its last trial
	}
	for id, t := range heard.Current(k.clock.time(now)) {
		at, since, turn := k.clock.instant(t.At), k.clock.instant(t.Since), k.clock.instant(t.Tried)
		if id == k.id || t.Account != (c.account != "") || t.Asked || now-at > active || since < max(answered, c.usual.answered) {
			continue
		}
		p.count, p.queued = p.count+1, p.queued+int(oneIf(t.Queued))
		p.since, p.turn, p.expires = max(p.since, since), max(p.turn, turn), max(p.expires, at+active)
		if turn < c.turn || turn == c.turn && id < k.id {
			p.ahead++
		}
	}
	return p
}

// pace returns how soon the lane needs news. While the engine is suspended, that is
// a fraction of a rest, so that a recovery is soon heard of. Without calls it slows.
func (l *lane) pace() time.Duration {
	main := l.mainAccount()
	l.lock(main)
	defer l.unlock(main)
	now := l.gate.now()
	b, _ := l.suspension(main)
	rest, idle := max(b.rest(b.tried), b.until-now), now-b.wanted
	if now < l.pausedUntil {
		rest, idle = never, now-l.lastPaused
	} else if b.state == closed || idle >= active && now >= b.due(now) {
		return never
	}
	return min(max(min(rest/16, checkEvery), idle/8, quickestPace), slowestPace)
}
