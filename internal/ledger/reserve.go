package ledger

import (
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

// A claim is what a call asks of an account.
type claim struct {
	callpath.Terms
	latency           *latency
	requests, credits int64
	began             time.Time
	allowed           time.Duration // from began to the deadline
	alone             bool          // Valkey has not answered this call in time
}

// spare returns how much longer the call can wait, and still expect its answer. mu is held.
func (c *claim) spare(slack time.Duration) time.Duration {
	return c.latency.spare(c.allowed, slack) - time.Since(c.began)
}

// patience returns how much longer the call may wait for a turn. mu is held.
func (c *claim) patience() time.Duration {
	if c.WaitUntil.IsZero() {
		return max(c.spare(oversleep), 0)
	}
	return max(min(c.spare(oversleep), time.Until(c.WaitUntil)), 0)
}

// Reserve charges a call to the named engine, and returns at the call's turn. Its
// error is or wraps an [*engine.RefusedError].
func (a *Account) Reserve(ctx context.Context, engineName string, charge engine.Charge, terms callpath.Terms) (Reservation, error) {
	c := claim{Terms: terms, requests: int64(max(charge.Requests, 1)), credits: max(charge.Credits, 1), began: time.Now(), allowed: forever}
	if deadline, ok := ctx.Deadline(); ok {
		c.allowed = min(deadline.Sub(c.began), forever)
	}
	a.mu.Lock()
	if c.latency = a.engines[engineName]; c.latency == nil {
		c.latency = new(latency)
		a.engines[engineName], a.journal.stale = c.latency, true
	}
	a.mu.Unlock()

	for ctx.Err() == nil {
		r, err := a.take(ctx, &c)
		if err == nil {
			err = a.await(ctx, &c, r)
		} else if wait := a.beyondHorizon(&c, err); wait > 0 && sleep(ctx, wait, c.GiveUp) {
			err = errAgain
		}
		if err == nil {
			return r, nil
		} else if !errors.Is(err, errAgain) {
			return Reservation{}, withContext(ctx, err)
		}
	}
	return Reservation{}, withContext(ctx, a.refusal(engine.CauseRate, time.Time{}))
}

// errAgain says that a call holds nothing, and should make its claim once more.
var errAgain = errors.New("ask again")

// take reserves the call's credits, and a turn that may be in the future.
func (a *Account) take(ctx context.Context, c *claim) (r Reservation, err error) {
	v, now := a.lock()
	defer a.unlock()
	if c.alone {
		v.state = away
	}
	age := time.Since(a.journal.heard)
	informed := v.onShares() || age < fresh
	// Refunds are likeliest just after the last credits went, so calls then ask sooner.
	if v.onShares() || informed && age < time.Since(a.journal.granted)/4 {
		if err := a.affords(c.credits, v); err != nil {
			return r, err
		}
	}
	if !a.rate.holds(c.requests) {
		return r, a.refusal(engine.CauseRate, time.Time{})
	}

	r = Reservation{account: a, latency: c.latency, credits: c.credits, charged: now}
	latest, hasTurn := now.Add(min(c.patience(), horizon)), false
	if r.turn, hasTurn = a.rate.takeSpare(now, latest, c.requests); !hasTurn && informed {
		first := a.rate.first(now, c.requests, v.sharers())
		if first.due.After(latest) {
			return r, a.refusal(engine.CauseRate, time.Now().Add(first.due.Sub(now)))
		}
		if hasTurn = v.onShares(); hasTurn {
			r.turn = first
			a.rate.take(first, now)
		}
	}
	if v.state == away || hasTurn && len(a.quotas) == 0 {
		a.charge(now, c.credits)
		return r, nil
	}
	granted, err := a.ask(ctx, c, r, v)
	if err != nil && hasTurn {
		a.rate.giveBack(r.turn, v.now())
	}
	return granted, err
}

// await returns at r's turn. If it returns an error, r has been refunded.
func (a *Account) await(ctx context.Context, c *claim, r Reservation) (err error) {
	wait := r.turn.due.Sub(a.link.view().now())
	if wait <= 0 {
		return nil
	}
	slept := sleep(ctx, wait, c.GiveUp)
	_, now := a.lock()
	defer a.unlock()
	renewed := slices.ContainsFunc(a.quotas, func(q quota) bool { return !q.holds(r.charged) })
	switch {
	case !slept, c.spare(oversleep) < -oversleep: // the engine may have proved slower meanwhile
		err = a.refusal(engine.CauseRate, time.Time{})
	case renewed, now.Sub(r.turn.due) > a.rate.tolerance():
		err = errAgain
	default:
		return nil
	}
	a.refund(r, now)
	return err
}

// beyondHorizon returns how long a call should sleep, if it was refused a turn only
// because the turn is too far ahead. Such calls do not all ask again at once.
func (a *Account) beyondHorizon(c *claim, err error) time.Duration {
	refusal, ok := errors.AsType[*engine.RefusedError](err)
	if !ok || refusal.Cause != engine.CauseRate {
		return 0
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if wait := time.Until(refusal.Until); wait > horizon/2 && wait <= c.patience() {
		return wait - rand.N(horizon/2)
	}
	return 0
}

// sleep reports whether d passed before the call was given up.
func sleep(ctx context.Context, d time.Duration, giveUp <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-giveUp:
	case <-ctx.Done():
	}
	return false
}

// withContext adds to a refusal why its context has ended, if it has.
func withContext(ctx context.Context, refusal error) error {
	if ctx.Err() == nil {
		return refusal
	}
	return fmt.Errorf("%w: %w", refusal, ctx.Err())
}
