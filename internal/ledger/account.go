package ledger

import (
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/engine"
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
