package gate

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/maphash"
	"sync"

	"github.com/otelsearch/otelsearch/internal/ledger"
)

// An account is a key that pays. Its breaker takes the failures that one key can cause.
type account struct {
	circuit
	limits *ledger.Account // nil unless declared
}

func (a *account) declared() bool { return a != nil && a.limits != nil }

const tenantsKept = 20_000

// tenants holds the undeclared accounts whose calls have failed. When it is full it
// evicts one at random, which costs that account a few more calls.
//
// A tenant's name may be a user's text, or by mistake a key, so it is not kept, and
// nothing of a tenant goes to Valkey. A tenant may have a key for each provider, so
// it has a breaker for each engine.
type tenants struct {
	seed     maphash.Seed
	mu       sync.Mutex
	accounts map[tenantKey]*account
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
	if a := t.accounts[key]; a != nil || !create {
		return a
	}
	for other := range t.accounts {
		if len(t.accounts) < tenantsKept {
			break
		}
		delete(t.accounts, other)
	}
	hash := sha256.Sum256([]byte(name))
	t.accounts[key] = &account{circuit: circuit{account: hex.EncodeToString(hash[:6]), tenant: true}}
	return t.accounts[key]
}

// of returns the tenants of one engine.
func (t *tenants) of(l *lane) (all []*account) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, a := range t.accounts {
		if key.lane == l {
			all = append(all, a)
		}
	}
	return all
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
