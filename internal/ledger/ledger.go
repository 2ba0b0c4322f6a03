// Package ledger keeps the accounts of package gate within their plans.
//
// A call reserves its turn and its estimated credits in one round trip to Valkey,
// and is settled when it ends: refunded, or corrected to its real cost. While
// Valkey is away, each replica keeps to a share of what it last knew to be left.
// docs/limits.md has the rules and the keys.
//
// A rate and a quota are given the time, and do no I/O. A call passes through
// reserve.go and settle.go. message.go and ledger.lua keep the count exact, link.go
// tracks whether Valkey is there, and book.go runs the script and serves operators.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/otelsearch/otelsearch/internal/backoff"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

const (
	closeTimeout = time.Second
	retryEvery   = 500 * time.Millisecond

	// rejoinFor is how long replicas keep to their shares once Valkey is back, so that
	// all have reported their calls before any spends what seems to be left.
	rejoinFor = 3 * time.Second

	// A greeting is a replica's heartbeat. It has the replica counted, and shows an idle
	// one that data were lost. Replicas start together, so the first greetings are closer.
	firstGreeting, greetEvery = time.Second, 2 * time.Minute

	// With each greeting it reads a few quotas that have been idle here, so that a
	// standby's share is not of what was left long ago.
	idleReads, idleAfter = 16, 3 * time.Minute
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
	l := &Ledger{map[string]*Account{}, newLink(conn, layout, log)}
	for name, plan := range plans {
		plan.Location = cmp.Or(plan.Location, layout.Location)
		l.accounts[name] = newAccount(name, plan, l.link)
	}
	l.link.spawn(l.keepUp)
	l.link.spawn(l.link.expectSign)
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

// Balances returns every declared quota.
func (l *Ledger) Balances() (all []Balance) {
	for _, a := range l.accounts {
		a.mu.Lock()
		a.view()
		for _, q := range a.quotas {
			all = append(all, Balance{a.name, q.Period, q.Limit, q.left()})
		}
		a.mu.Unlock()
	}
	return all
}

// Away reports whether the ledger needs Valkey and cannot use it.
func (l *Ledger) Away() bool { return l.link.conn != nil && l.link.view().state == away }

// Resume ends the stored wait of the named account, or of the named engine's
// accounts, and reports whether it knew of one. It does not wait for Valkey.
func (l *Ledger) Resume(name string) (ended bool) {
	for _, a := range l.accounts {
		a.mu.Lock()
		if l.link.conn != nil && (name == a.name || a.engines[name] != nil) {
			now := a.view().now
			ended = ended || a.wait.Ends > now.UnixMilli()
			a.setWait(now, storedWait{})
		}
		a.unlock()
	}
	return ended
}

// Close reports what Valkey has not heard, for at most a second. Later calls are
// treated as if Valkey were away.
func (l *Ledger) Close() {
	if !l.link.close() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := l.flush(ctx, 0); err != nil {
		l.link.log.Debug("otelsearch: the gate could not report its last calls to Valkey", "error", err)
	}
	_, _ = l.link.run(ctx, "leave", nil) // or else Valkey forgets the replica later
}

// keepUp greets Valkey now and then, and leads the replica back from an outage.
func (l *Ledger) keepUp(ctx context.Context) {
	for pause := firstGreeting; ctx.Err() == nil; pause = min(3*pause, greetEvery) {
		if _, err := l.link.run(ctx, "greet", nil); err == nil {
			l.link.move(away, rejoining)
			_ = l.flush(ctx, idleReads) // the link notes a failure
		} else if errors.Is(err, context.DeadlineExceeded) {
			l.link.conn.Close() // a new connection may find a new primary
		}
		switch l.link.view().state {
		case away:
			backoff.Sleep(ctx, retryEvery)
		case rejoining:
			if sleep(ctx, rejoinFor, l.link.trouble, nil) {
				l.link.move(rejoining, connected)
			}
		case connected:
			sleep(ctx, pause, l.link.trouble, nil)
		}
	}
}

// flush tells Valkey all that its current data lack, and stops at the first failure.
// It also reads the quotas of up to idle accounts that have had no recent calls here.
func (l *Ledger) flush(ctx context.Context, idle int) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(128) // the client pipelines what is sent at once
	for _, a := range l.accounts {
		var m *message
		a.mu.Lock()
		if a.epoch != a.view().epoch {
			a.stale = true
		} else if idle > 0 && len(a.quotas) > 0 && time.Since(a.heard) > idleAfter {
			a.stale = true
			idle--
		}
		if a.unsent() {
			m = a.message()
		}
		if a.mu.Unlock(); m != nil {
			g.Go(func() error { return a.exchange(ctx, m) })
		}
	}
	return g.Wait()
}
