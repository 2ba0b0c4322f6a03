package gate

import (
	"context"
	"sync"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/gatestore"
	"github.com/otelsearch/otelsearch/internal/store"
)

// quota keeps an engine's calls within a number for the day, the month or both.
// Each call is charged in Valkey before it goes, so a crash loses nothing.
type quota struct {
	lane   *lane
	layout store.Layout

	mu       sync.Mutex
	accounts []account
	unsent   bool // Valkey has yet to hear of the accounts
}

type account struct {
	gatestore.Account
	share int64 // calls that this replica may yet make without Valkey, or unshared
}

// unshared marks a share that is to be worked out when it is needed.
const unshared = -1

func (a *account) left() int64 { return max(a.Limit-max(a.Used, a.Lost)-a.Owed, 0) }

func newQuota(l *lane, limits Limits, layout store.Layout) *quota {
	q := &quota{lane: l, layout: layout}
	for _, a := range []gatestore.Account{{Kind: gatestore.Day, Limit: limits.PerDay}, {Kind: gatestore.Month, Limit: limits.PerMonth}} {
		if a.Limit > 0 {
			q.accounts = append(q.accounts, account{Account: a})
		}
	}
	if q.accounts == nil {
		return nil
	}
	return q
}

// lock takes mu, and starts afresh each account whose period has ended.
func (q *quota) lock() {
	q.mu.Lock()
	now := q.lane.gate.fleet.now()
	for i, a := range q.accounts {
		if now.Before(a.Resets) {
			continue
		}
		resets := q.layout.NextDay(now)
		if a.Kind == gatestore.Month {
			year, month, _ := now.In(q.layout.Location).Date()
			resets = q.layout.Day(time.Date(year, month+1, 1, 12, 0, 0, 0, q.layout.Location))
		}
		q.accounts[i] = account{gatestore.Account{Kind: a.Kind, Limit: a.Limit, Resets: resets}, unshared}
	}
}

// check refuses a call if a quota is known to be spent.
func (q *quota) check() error {
	q.lock()
	defer q.mu.Unlock()
	for _, a := range q.accounts {
		if a.left() <= a.Reserve {
			return q.refusal()
		}
	}
	return nil
}

// refusal names no time if calls are left, but only for other replicas. mu is held.
func (q *quota) refusal() error {
	refusal := &engine.RefusedError{Cause: engine.CauseQuota}
	for _, a := range q.accounts { // the month comes last, and never ends before the day
		if a.left() == 0 {
			refusal.Until = a.Resets
		}
	}
	return refusal
}

// take charges one call, or refuses it.
func (q *quota) take(ctx context.Context, deadline instant) error {
	if ctx.Err() != nil {
		return gaveUp(ctx, engine.CauseOther)
	}
	q.lock()
	accounts := q.snapshot()
	q.mu.Unlock()
	for i := range accounts {
		// Only outgoing reports what is owed, or calls made together would each do so.
		accounts[i].Reserve += accounts[i].Owed
		accounts[i].Owed = 0
	}
	var charged bool
	answered := q.lane.gate.fleet.ask(ctx, deadline, gatestore.Charge(q.lane.name, 1, accounts, func(ok bool, stored []gatestore.Quota) {
		charged = ok
		for i, a := range accounts {
			q.hear(stored[i], a.Kind)
		}
	}))
	if charged {
		return nil
	}
	if ctx.Err() != nil {
		return gaveUp(ctx, engine.CauseOther)
	}
	q.lock()
	defer q.mu.Unlock()
	if answered || !q.takeAlone() {
		return q.refusal()
	}
	return nil
}

// takeAlone charges a call to this replica's share. mu is held.
func (q *quota) takeAlone() bool {
	fleet := q.lane.gate.fleet
	for i := range q.accounts {
		a := &q.accounts[i]
		if a.share == unshared {
			a.share = shareOf(a.left(), fleet.view())
		}
		if a.share == 0 || a.left() == 0 {
			return false
		}
	}
	for i := range q.accounts {
		q.accounts[i].share--
		q.accounts[i].Owed++
	}
	q.unsent = true
	fleet.tell(q.lane)
	return true
}

// shareOf returns how many of the calls that are left one replica may make
// without Valkey.
func shareOf(left int64, fleet *view) int64 {
	switch replicas := int64(fleet.live + fleet.silent); {
	case !fleet.heard:
		return max(left/replicas, 1)
	case replicas == 1:
		return left
	default:
		// Only half of an even share, since the others may have spent more than this
		// replica has heard.
		return left / (2 * replicas)
	}
}

// reserve sets aside an even share for each silent replica, which may be making
// calls without Valkey.
func (q *quota) reserve(fleet *view) {
	q.lock()
	defer q.mu.Unlock()
	for i := range q.accounts {
		a := &q.accounts[i]
		a.Reserve = a.left() / int64(fleet.live+fleet.silent) * int64(fleet.silent)
	}
}

func (q *quota) snapshot() []gatestore.Account {
	accounts := make([]gatestore.Account, len(q.accounts))
	for i, a := range q.accounts {
		accounts[i] = a.Account
	}
	return accounts
}

// hear takes in what Valkey has counted.
func (q *quota) hear(stored gatestore.Quota, kind gatestore.Kind) {
	q.lock()
	defer q.mu.Unlock()
	for i := range q.accounts {
		if a := &q.accounts[i]; a.Kind == kind && a.Resets.Equal(stored.Resets) {
			if !a.Since.Equal(stored.Since) {
				a.Since, a.Used, a.Lost = stored.Since, 0, max(a.Lost, a.Used)
			}
			a.Used = max(a.Used, stored.Used)
			if !q.lane.gate.fleet.view().away {
				a.share = unshared
			}
		}
	}
}

func (q *quota) resend() {
	q.mu.Lock()
	q.unsent = true
	q.mu.Unlock()
	q.lane.gate.fleet.tell(q.lane)
}

// outgoing declares the quotas, and reports the calls made without Valkey.
func (q *quota) outgoing() []gatestore.Op {
	q.lock()
	defer q.mu.Unlock()
	if !q.unsent {
		return nil
	}
	q.unsent = false
	sent := q.snapshot()
	return []gatestore.Op{gatestore.Charge(q.lane.name, 0, sent, func(_ bool, stored []gatestore.Quota) {
		for i, s := range sent {
			q.hear(stored[i], s.Kind)
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		for i, s := range sent {
			if a := &q.accounts[i]; a.Resets.Equal(s.Resets) {
				a.Owed -= s.Owed
			}
		}
	})}
}
