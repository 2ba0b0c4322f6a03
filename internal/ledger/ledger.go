// Package ledger keeps the accounts of package gate within their plans.
//
// A call reserves its turn and its estimated credits in one round trip to Valkey,
// and is settled when it ends: refunded, or corrected to its real cost. While
// Valkey is away, each replica keeps to a share of what it last knew to be left.
// docs/limits.md has the rules and the keys.
//
// A rate and a quota are given the time, and do no I/O. A call passes through
// reserve.go, ask.go and settle.go. exchange.go and ledger.lua keep the count exact,
// link.go tracks whether Valkey is there, and usage.go reads for operators.
package ledger

import (
	"cmp"
	"iter"
	"log/slog"

	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// A Ledger is one replica's part in the declared accounts. It is safe for
// concurrent use.
type Ledger struct {
	accounts map[string]*Account
	link     *link
}

// New returns a ledger for plans that have passed Check, and never waits for
// Valkey. With a nil conn the limits are this process's own. The caller closes
// conn, after the ledger.
func New(conn *valkeyconn.Conn, layout store.Layout, log *slog.Logger, plans map[string]Plan) *Ledger {
	if len(plans) == 0 {
		conn = nil
	}
	l := &Ledger{accounts: map[string]*Account{}}
	l.link = newLink(conn, layout, log, l.accounts)
	for name, plan := range plans {
		plan.Location = cmp.Or(plan.Location, layout.Location)
		l.accounts[name] = newAccount(name, plan, l.link)
	}
	l.link.start()
	return l
}

// Account returns the account that was declared under name, or nil.
func (l *Ledger) Account(name string) *Account { return l.accounts[name] }

// A Balance is what is left of one quota, as this replica last knew it.
type Balance struct {
	Account     string
	Period      Period
	Limit, Left int64
}

// Balances yields every declared quota.
func (l *Ledger) Balances() iter.Seq[Balance] {
	return func(yield func(Balance) bool) {
		for _, a := range l.accounts {
			for _, b := range a.balances() {
				if !yield(b) {
					return
				}
			}
		}
	}
}

// Away reports whether the ledger needs Valkey and cannot use it.
func (l *Ledger) Away() bool { return l.link.conn != nil && l.link.view().state == away }

// Resume ends the stored wait of the named account, or of the named engine's
// accounts, and reports whether it knew of one. It does not wait for Valkey.
func (l *Ledger) Resume(name string) (ended bool) {
	for _, a := range l.accounts {
		ended = a.resume(name) || ended
	}
	return ended
}

// Close reports what Valkey has not heard, for at most a second. Later calls are
// treated as if Valkey were away.
func (l *Ledger) Close() { l.link.close() }
