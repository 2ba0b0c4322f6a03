package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

var errUnanswered = errors.New("no answer in time")

// An asking is one claim on its way to Valkey. The reply is heard even if the call
// has stopped waiting. The account's mutex guards the fields after the channels.
type asking struct {
	message        *message
	heard, overdue chan struct{}

	reservation Reservation
	err         error // errUnanswered until heard is closed
	abandoned   bool  // the call has stopped waiting
	wentAlone   bool  // and has turned to this replica's share
}

// ask makes a claim in Valkey, and completes r if the claim is granted. mu is held,
// except while it waits.
func (a *Account) ask(ctx context.Context, c *claim, r Reservation, v view) (Reservation, error) {
	k := a.send(c, r, v)
	wait := c.spare(catchUp)
	if wait < v.roundTrip { // the reply would be too late, so the engine gets all the time
		wait = 0
	}
	hurry := time.NewTimer(wait)
	defer hurry.Stop()
	hurried := false

	a.mu.Unlock()
	select {
	case <-k.heard:
	case <-k.overdue:
		c.alone = true
	case <-hurry.C:
		hurried = true
	case <-c.GiveUp:
	case <-ctx.Done():
	}
	a.mu.Lock()

	if !errors.Is(k.err, errUnanswered) {
		return k.reservation, k.err
	}
	// Until Valkey has first answered or failed, a share would be a guess, and every
	// process that makes one call would find its share unspent.
	c.alone = c.alone || hurried && (!a.journal.heard.IsZero() || a.link.view().state == away)
	if k.abandoned, k.wentAlone = true, c.alone; c.alone {
		return r, errAgain
	}
	return r, a.refusal(engine.CauseRate, time.Time{}) // it got no turn, which is not the engine's fault
}

// send starts a claim's round trip. mu is held.
func (a *Account) send(c *claim, r Reservation, v view) *asking {
	claim := &claimMessage{Credits: c.credits, Patience: min(max(c.patience()-v.roundTrip, 0), horizon).Microseconds(), Bound: a.wait.binds()}
	if r.turn.requests == 0 {
		claim.Requests = c.requests
	}
	k := &asking{message: a.message(claim), heard: make(chan struct{}), overdue: make(chan struct{}), reservation: r, err: errUnanswered}

	patience := v.patience()
	if a.journal.heard.IsZero() { // there may be no connection yet
		patience = timeout
	}
	watchdog := time.AfterFunc(patience, func() {
		a.link.lose(errUnanswered)
		close(k.overdue)
	})
	a.link.send(k.message, func(reply *reply) {
		watchdog.Stop()
		v, now := a.lock()
		defer a.unlock()
		defer close(k.heard)
		if !a.hear(k.message, reply, v) {
			k.err = errAgain
		} else if k.err = a.denial(reply, now); k.err == nil {
			a.accept(k, reply, now)
		}
	})
	return k
}

// denial returns the refusal that a reply stands for, or nil if it grants the claim. mu is held.
func (a *Account) denial(reply *reply, now time.Time) error {
	switch reply.Outcome {
	case noCredit:
		return a.refusal(engine.CauseQuota, time.UnixMilli(reply.Renews))
	case noTurn:
		return a.refusal(engine.CauseRate, time.Now().Add(micros(reply.Turn)))
	case waiting:
		if a.wait.bound.IsZero() {
			a.wait.bound = time.Now()
		}
		refusal := a.refusal(engine.CauseSuspended, time.Now().Add(time.UnixMilli(reply.Wait).Sub(now)))
		refusal.Asked = true
		return refusal
	}
	return nil
}

// accept takes up a grant, or gives it back if the call has stopped waiting. Credits
// that are not added to the replica's own go back with its next message. mu is held.
func (a *Account) accept(k *asking, reply *reply, now time.Time) {
	r, requests := &k.reservation, k.message.Claim.Requests
	// The wait began at some moment of the round trip, and the call must not be early.
	given := turn{now.Add(micros(reply.Turn)), reply.now.Add(micros(reply.Turn)), requests, 1}
	switch {
	case !k.abandoned:
		if requests > 0 {
			r.turn, a.rate.own = given, given
			a.rate.own.due = given.due.Add(-reply.took) // and the next call must not be refused
		}
		r.granted, r.wait, a.journal.granted = true, reply.Wait, time.Now()
		a.charge(r.charged, r.credits)
	case requests == 0:
	case k.wentAlone: // the turn stands in for the call's own, which the windows will hear of
		given.replicas = 0 // this replica's log may never have held it
		a.rate.unlog(given)
	default:
		a.rate.giveBack(given, now)
	}
}

func micros(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
