package gate

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"maps"
	"slices"
	"sync"

	"github.com/otelsearch/otelsearch/internal/ledger"
)

// An account is a key that pays. Its breaker takes the failures that one key can cause.
type account struct {
	circuit
	limits *ledger.Account // nil unless declared
}

func (a *account) declared() bool { return a != nil && a.limits != nil }

// tenantsKept is the size of each generation of tenants.
const tenantsKept = 10_000

// tenants holds the undeclared accounts whose calls have failed. It approximates an
// LRU cache with two generations; an account that is dropped costs a few more calls.
//
// A tenant's name may be a user's text, or by mistake a key, so it is not kept, and
// nothing of a tenant goes to Valkey. A tenant may have a key for each provider, so
// it has a breaker for each engine.
type tenants struct {
	seed       maphash.Seed
	mu         sync.Mutex
	young, old map[tenantKey]*account
}

type tenantKey struct {
	lane *lane
	name uint64
}

// find returns a tenant's account. If there is none it makes one, or returns nil.
func (t *tenants) find(l *lane, name string, create bool) *account {
	key := tenantKey{l, maphash.String(t.seed, name)}
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.young[key]
	if a != nil {
		return a
	}
	if a = t.old[key]; a == nil {
		if !create {
			return nil
		}
		hash := sha256.Sum256([]byte(name))
		a = &account{circuit: circuit{account: hex.EncodeToString(hash[:6]), tenant: true}}
	}
	if t.young == nil || len(t.young) == tenantsKept {
		t.young, t.old = map[tenantKey]*account{}, t.young
	}
	t.young[key] = a
	return a
}

// of returns the tenants of one engine.
func (t *tenants) of(l *lane) []*account {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := map[tenantKey]*account{}
	maps.Copy(all, t.old)
	maps.Copy(all, t.young)
	maps.DeleteFunc(all, func(key tenantKey, _ *account) bool { return key.lane != l })
	return slices.Collect(maps.Values(all))
}

// payer returns the account with that name, or nil for a tenant with no failures.
func (l *lane) payer(name string) *account {
	g := l.gate
	if name == "" || name == l.name {
		if !l.ownUsed.Load() && !l.ownUsed.Swap(true) {
			g.unused.called(l.name, l.own.limits != nil)
		}
		return l.own
	}
	if a := g.declared[name]; a != nil {
		if _, known := l.declared.Load(a); !known {
			l.declared.Store(a, nil)
			g.unused.called(name, true)
		}
		return a
	}
	if !l.hasTenants.Load() && !l.hasTenants.Swap(true) {
		g.unused.called("", false)
	}
	return g.tenants.find(l, name, false)
}

// otherAccounts returns the declared accounts that the engine has used, besides its own.
func (l *lane) otherAccounts() (accounts []*account) {
	for a := range l.declared.Range {
		accounts = append(accounts, a.(*account))
	}
	return accounts
}

// mainAccount returns the account whose trouble operators see as the engine's: the
// only one that it has used, or else the one with its name.
func (l *lane) mainAccount() *account {
	if !l.ownUsed.Load() && !l.hasTenants.Load() {
		if others := l.otherAccounts(); len(others) == 1 {
			return others[0]
		}
	}
	return l.own
}
