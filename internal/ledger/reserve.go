package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
)

const (
	// horizon is how far ahead turns are given out, so that a replica that dies with
	// many calls waiting does not stop the others for long.
	horizon = time.Minute

	// fresh is how long a replica refuses calls by what Valkey last told it. Then a
	// call asks again, and so learns of other replicas' refunds and of an operator's count.
	fresh = time.Second

	// forever is the time that a call has if it has no deadline.
	forever = 100 * 365 * 24 * time.Hour
)

// errAgain says that a call holds nothing, and should make its claim once more.
var errAgain = errors.New("ask again")

// A claim is a Reservation in the making.
type claim struct {
	Reservation
	callpath.Terms
	requests int64
	began    time.Time
	allowed  time.Duration // from began to the deadline
	alone    bool          // Valkey has not answered this call in time
}

// spare returns how much longer the call can wait, and still expect its answer.
func (c *claim) spare(slack time.Duration) time.Duration {
	return c.latency.spare(c.allowed, slack) - time.Since(c.began)
}

// patience returns how much longer the call may wait for a turn.
func (c *claim) patience() time.Duration {
	if c.WaitUntil.IsZero() {
		return max(c.spare(oversleep), 0)
	}
	return max(min(c.spare(oversleep), time.Until(c.WaitUntil)), 0)
}

// Reserve charges a call to the named engine, and returns at the call's turn. Its
// error is or wraps an [*engine.RefusedError].
func (a *Account) Reserve(ctx context.Context, engineName string, charge engine.Charge, terms callpath.Terms) (Reservation, error) {
	c := claim{Terms: terms, requests: int64(max(charge.Requests, 1)), began: time.Now(), allowed: forever}
	if deadline, ok := ctx.Deadline(); ok {
		c.allowed = min(deadline.Sub(c.began), forever)
	}
	a.mu.Lock()
	defer a.unlock()
	c.Reservation = Reservation{account: a, latency: a.engines[engineName], credits: max(charge.Credits, 1)}
	if c.latency == nil {
		c.latency = new(latency)
		a.engines[engineName], a.stale = c.latency, true
	}

	err := errAgain
	for errors.Is(err, errAgain) {
		if ctx.Err() != nil {
			err = a.refusal(engine.CauseRate, time.Time{})
		} else if err = a.take(ctx, &c); err == nil {
			err = a.await(ctx, &c)
		}
	}
	switch {
	case err == nil:
		return c.Reservation, nil
	case ctx.Err() != nil:
		err = fmt.Errorf("%w: %w", err, ctx.Err())
	}
	return Reservation{}, err
}

// take reserves the call's credits, and a turn that may be in the future.
func (a *Account) take(ctx context.Context, c *claim) error {
	v := a.view()
	if c.alone {
		v.state = away
	}
	now := v.now.Add(-v.skew) // by this replica's clock
	onShares, age := v.state != connected, now.Sub(a.heard)
	// Refunds are likeliest just after the last credits went, so calls then ask sooner.
	if onShares || age < min(fresh, now.Sub(a.granted)/4) {
		if err := a.affords(c.credits, v); err != nil {
			return err
		}
	}
	if !a.rate.holds(c.requests) {
		return a.refusal(engine.CauseRate, time.Time{})
	}

	latest, hasTurn := now.Add(min(c.patience(), horizon)), false
	c.charged = v.now
	if c.turn, hasTurn = a.rate.takeSpare(now, latest, c.requests); !hasTurn && (onShares || age < fresh) {
		if !onShares {
			v.replicas = 1
		}
		first := a.rate.first(now, c.requests, v.replicas)
		if first.due.After(latest) {
			return a.tooFar(ctx, c, first.due)
		}
		if hasTurn = onShares; hasTurn {
			c.turn = first
			a.rate.take(first, now)
		}
	}
	if v.state != away && (!hasTurn || len(a.quotas) > 0) {
		if err := a.ask(ctx, c, v); err != nil {
			a.rate.giveBack(c.turn, time.Now())
			return err
		}
	}
	a.charge(c.charged, c.credits)
	c.despite = a.wait
	return nil
}

// ask has Valkey grant the call's credits, and a turn if the call has none.
func (a *Account) ask(ctx context.Context, c *claim, v view) error {
	m := a.message()
	m.Credits, m.Requests, m.Bound = c.credits, c.requests, a.obeysWait()
	if c.turn.requests > 0 {
		m.Requests = 0
	}
	m.Patience = min(max(c.patience()-v.roundTrip, 0), horizon).Microseconds()
	wait, silence := c.spare(catchUp), 250*time.Millisecond+2*v.roundTrip
	if a.heard.IsZero() { // there may be no connection yet
		silence = timeout
	}
	if wait < v.roundTrip { // the reply would be too late, so the engine gets all the time
		wait = 0
	}
	a.pending += c.credits
	trip := a.send(m, silence)
	hurried := a.pause(ctx, wait, c.GiveUp, trip.Done())
	a.pending -= c.credits

	r := m.reply
	if r == nil {
		// Until Valkey has first answered or failed, a share would be a guess, and every
		// process that makes one call would find its share unspent.
		informed := !a.heard.IsZero() || a.link.view().state == away
		if c.alone = trip.Err() != nil || hurried && informed; c.alone {
			m.unused = func(t turn) { a.rate.log(t, -1) } // the call logs a turn of its own
			return errAgain
		}
		m.unused = func(t turn) { a.rate.giveBack(t, time.Now()) }
		return a.refusal(engine.CauseRate, time.Time{}) // it got no turn, which is not the engine's fault
	}
	switch r.Outcome {
	case granted:
		if a.granted, c.granted = r.arrived, true; m.Requests > 0 {
			c.turn = r.turn(c.requests)
			a.rate.own = c.turn
		}
		return nil
	case noCredit:
		return a.refusal(engine.CauseQuota, time.UnixMilli(r.Renews))
	case noTurn:
		return a.tooFar(ctx, c, r.turn(c.requests).due)
	case waiting:
		a.bound = cmp.Or(a.bound, r.arrived)
		refusal := a.refusal(engine.CauseSuspended, time.UnixMilli(r.Wait.Ends).Add(-a.rate.skew))
		refusal.Asked = true
		return refusal
	}
	return errAgain
}

// tooFar refuses a call whose first free turn is due too late. If the turn is only
// beyond the horizon, the call sleeps instead. Such calls do not all ask again at once.
func (a *Account) tooFar(ctx context.Context, c *claim, due time.Time) error {
	if wait := time.Until(due); wait > horizon/2 && wait <= c.patience() && a.pause(ctx, wait-rand.N(horizon/2), c.GiveUp, nil) {
		return errAgain
	}
	return a.refusal(engine.CauseRate, due)
}

// await returns at the call's turn. If it returns an error, the call has been refunded.
func (a *Account) await(ctx context.Context, c *claim) (err error) {
	wait := time.Until(c.turn.due)
	if wait <= 0 {
		return nil
	}
	slept := a.pause(ctx, wait, c.GiveUp, nil)
	a.view()
	renewed := slices.ContainsFunc(a.quotas, func(q quota) bool { return !q.holds(c.charged) })
	switch {
	case !slept, c.spare(oversleep) < -oversleep: // the engine may have proved slower meanwhile
		err = a.refusal(engine.CauseRate, time.Time{})
	case renewed, time.Since(c.turn.due) > a.rate.tolerance():
		err = errAgain
	default:
		return nil
	}
	c.refund()
	return err
}
