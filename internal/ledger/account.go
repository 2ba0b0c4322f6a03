package ledger

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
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

	// handOver is how long Settle lets the sender run; see there.
	handOver = 5 * time.Millisecond

	// forever is the time that a call has if it has no deadline.
	forever = 100 * 365 * 24 * time.Hour
)

// An Account is one key's plan, and what this replica knows of its use.
type Account struct {
	name          string
	billsFailures bool
	link          *link

	mu      sync.Mutex
	rate    rate
	quotas  []quota             // the day's, then the month's
	engines map[string]*latency // those that have used the account
	wait    namedWait
	journal journal
}

func newAccount(name string, p Plan, l *link) *Account {
	a := &Account{name: name, billsFailures: p.BillsFailures, link: l, rate: newRate(p), engines: map[string]*latency{}}
	a.journal.stale = true // so that the account is read before its first call
	for i, limit := range [...]int64{p.PerDay, p.PerMonth} {
		if limit > 0 {
			a.quotas = append(a.quotas, quota{calendar: calendar{periods[i], max(p.RenewsOn, 1), p.Location}, limit: limit})
		}
	}
	return a
}

// lock takes mu, and renews the quotas whose period has ended. It returns the
// state of the link, and the time by Valkey's clock.
func (a *Account) lock() (view, time.Time) {
	a.mu.Lock()
	v := a.link.view()
	if a.link.conn != nil && a.journal.heard.IsZero() {
		v.replicas = max(v.replicas, presumedReplicas)
	}
	now := v.now()
	for i := range a.quotas {
		if a.quotas[i].renew(now) {
			a.journal.stale = true
		}
	}
	return v, now
}

// unlock releases mu, and has any changes sent to Valkey in the background.
func (a *Account) unlock() {
	if a.link.conn != nil && a.unsent() {
		a.link.post(a)
	}
	a.mu.Unlock()
}

// A Reservation is one call's turn and credits. It must be settled exactly once.
// The zero value reserves nothing.
type Reservation struct {
	account *Account
	latency *latency
	turn    turn
	credits int64
	charged time.Time // a time in the periods that were charged
	wait    int64     // the stored wait in spite of which the call goes, or 0
}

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
func (c *claim) spare() time.Duration { return c.latency.spare(c.allowed) - time.Since(c.began) }

// patience returns how much longer the call may wait for a turn. mu is held.
func (c *claim) patience() time.Duration {
	if c.WaitUntil.IsZero() {
		return max(c.spare(), 0)
	}
	return max(min(c.spare(), time.Until(c.WaitUntil)), 0)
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
	return Reservation{}, withContext(ctx, a.refusal(engine.CauseOther, time.Time{}))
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
	informed := v.onShares() || time.Since(a.journal.heard) < fresh
	if informed {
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

// affords returns a refusal if a quota, or this replica's share of it, is short of
// credits. The refusal names no time if the credits are left, but for other replicas.
func (a *Account) affords(credits int64, v view) (err error) {
	var until time.Time
	for i := range a.quotas {
		q := &a.quotas[i]
		if q.left() < credits {
			until = later(until, q.resets)
		}
		if q.left() < credits || v.onShares() && q.share(v.replicas) < credits {
			err = a.refusal(engine.CauseQuota, until)
		}
	}
	return err
}

// charge adds credits, which may be negative, to the periods that hold the given time.
func (a *Account) charge(at time.Time, credits int64) {
	for i := range a.quotas {
		if q := &a.quotas[i]; q.holds(at) {
			q.spent += credits
		}
	}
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
	case !slept, c.spare() < -oversleep: // the engine may have proved slower meanwhile
		err = a.refusal(engine.CauseRate, time.Time{})
	case renewed, now.Sub(r.turn.due) > a.rate.tolerance():
		err = errAgain
	default:
		return nil
	}
	a.refund(r, now)
	return err
}

// refund undoes the reservation of a call that was never made. mu is held.
func (a *Account) refund(r Reservation, now time.Time) {
	a.charge(r.charged, -r.credits)
	a.rate.giveBack(r.turn, now)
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

// Settle refunds the call or corrects its charge, and returns the credits that a
// quota was billed. Valkey hears of it in the background.
//
// A process that has had no answer before may be about to exit without Close, and
// would take a refund or a named wait with it. Settle then lingers until the
// message has had time to reach the socket, however far away Valkey is.
func (r Reservation) Settle(report *callpath.Report) (credits int64) {
	a := r.account
	if a == nil {
		return 0
	}
	credits, confirmed := a.settle(r, report)
	if confirmed != nil {
		sleep(context.Background(), handOver, confirmed)
	}
	if len(a.quotas) == 0 && !a.billsFailures {
		return 0
	}
	return credits
}

// settle returns the call's cost and, if Settle should linger, a channel that is
// closed by Valkey's reply.
func (a *Account) settle(r Reservation, report *callpath.Report) (credits int64, confirmed chan struct{}) {
	v, now := a.lock()
	defer a.unlock()
	if report.Refused {
		a.refund(r, now)
		return 0, nil
	}
	credits, mayExit := report.Cost(r.credits, a.billsFailures), !a.wait.answered
	a.charge(r.charged, credits-r.credits)
	r.latency.observe(report)
	if a.wait.observe(report.Verdict, r.wait, now) {
		a.journal.stale = true
	}
	if mayExit && v.state != away && a.unsent() && a.journal.awaited == nil {
		confirmed = make(chan struct{})
		a.journal.awaited = confirmed
	}
	return credits, confirmed
}

func (a *Account) balances() (all []Balance) {
	a.lock()
	defer a.unlock()
	for i := range a.quotas {
		q := &a.quotas[i]
		all = append(all, Balance{a.name, q.period, q.limit, q.left()})
	}
	return all
}

// resume ends the stored wait, if name is that of the account or of one of its engines.
func (a *Account) resume(name string) (ended bool) {
	_, now := a.lock()
	defer a.unlock()
	if name != a.name && a.engines[name] == nil {
		return false
	}
	a.journal.stale = true
	return a.wait.end(now) && a.link.conn != nil
}

func (a *Account) refusal(cause engine.Cause, until time.Time) *engine.RefusedError {
	return &engine.RefusedError{Cause: cause, Until: until, Account: a.name}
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
