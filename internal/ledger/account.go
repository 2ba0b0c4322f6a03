package ledger

import (
	"context"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// An Account is one key's plan, and what this replica knows of its use. Its unexported
// methods need mu to be held, unless they say otherwise.
type Account struct {
	name          string
	billsFailures bool
	link          *link

	mu       sync.Mutex
	rate     rate
	quotas   []quota             // the day's, then the month's
	engines  map[string]*latency // those that have used the account
	wait     storedWait
	answered bool      // the provider has served this process
	bound    time.Time // when a stored wait first refused a call here

	seq      int64     // of the latest message; 0 until the account has had a call here
	inFlight int       // messages
	pending  int64     // credits of the claims that await Valkey's reply
	stale    bool      // Valkey needs a full message, even if no count has changed
	epoch    string    // of the latest reply that held every replica's calls
	heard    time.Time // zero until Valkey has first answered
	granted  time.Time // when Valkey last granted a claim
}

// A storedWait is the wait that a rate limit has named. It is stored with the account,
// so that a process which has had no answer learns of it in its claim's round trip.
// The last writer wins. Times are in Unix ms.
type storedWait struct {
	Written   int64 `json:"written"`
	Ends      int64 `json:"ends"`
	Confirmed bool  `json:"confirmed"` // a call that went in spite of the wait was limited too
}

func newAccount(name string, p Plan, l *link) *Account {
	a := &Account{name: name, billsFailures: p.BillsFailures, link: l, rate: newRate(p), engines: map[string]*latency{}}
	for i, limit := range [...]int64{p.PerDay, p.PerMonth} {
		if limit > 0 {
			a.quotas = append(a.quotas, quota{calendar: calendar{periods[i], max(p.RenewsOn, 1), p.Location}, Limit: limit})
		}
	}
	return a
}

// view returns the link's view, and renews the quotas whose period has ended.
func (a *Account) view() view {
	v := a.link.view()
	if a.link.conn != nil && a.heard.IsZero() {
		v.replicas = max(v.replicas, presumedReplicas)
	}
	v.now, a.rate.skew = time.Now().Add(v.skew), v.skew
	for i := range a.quotas {
		a.stale = a.quotas[i].renew(v.now) || a.stale
	}
	return v
}

// unlock releases mu. If no claim is there to carry the account's changes, they are
// sent in the background.
func (a *Account) unlock() {
	if a.inFlight == 0 && a.pending == 0 && a.link.view().state != away && a.unsent() {
		a.send(a.message(), timeout)
	}
	a.mu.Unlock()
}

// pause is like sleep, but releases mu meanwhile.
func (a *Account) pause(ctx context.Context, d time.Duration, giveUp, done <-chan struct{}) bool {
	a.unlock()
	defer a.mu.Lock()
	return sleep(ctx, d, giveUp, done)
}

// sleep reports whether d passed before ctx ended or either channel was ready.
func sleep(ctx context.Context, d time.Duration, one, other <-chan struct{}) bool {
	select {
	case <-time.After(d):
		return true
	case <-one:
	case <-other:
	case <-ctx.Done():
	}
	return false
}

// affords returns a refusal if a quota, or this replica's share of it, is short of
// credits. The refusal names no time if the credits are left, but for other replicas.
func (a *Account) affords(credits int64, v view) (err error) {
	for i := range a.quotas {
		if q := &a.quotas[i]; q.left() < credits {
			err = a.refusal(engine.CauseQuota, time.UnixMilli(q.Resets).In(q.zone))
		} else if err == nil && v.state != connected && q.share(v.replicas) < credits {
			err = a.refusal(engine.CauseQuota, time.Time{})
		}
	}
	return err
}

// charge adds credits, which may be negative, to the periods that hold the given time.
func (a *Account) charge(at time.Time, credits int64) {
	for i := range a.quotas {
		if q := &a.quotas[i]; q.holds(at) {
			q.Spent += credits
		}
	}
}

// setWait replaces the stored wait. The zero wait ends it.
func (a *Account) setWait(now time.Time, w storedWait) {
	w.Written = max(now.UnixMilli(), a.wait.Written+1)
	a.wait, a.stale = w, true
}

// obeysWait reports whether a stored wait may refuse a call. The limit may be on another
// process's address alone, so one that outlives its first refusal soon tries for itself.
func (a *Account) obeysWait() bool {
	return !a.answered && (a.bound.IsZero() || a.wait.Confirmed && time.Since(a.bound) < time.Second)
}

func (a *Account) refusal(cause engine.Cause, until time.Time) *engine.RefusedError {
	return &engine.RefusedError{Cause: cause, Until: until, Account: a.name}
}
