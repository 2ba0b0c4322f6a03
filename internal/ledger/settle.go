package ledger

import (
	"context"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
)

// handOver is the longest that Settle lingers.
const handOver = 5 * time.Millisecond

// A Reservation is one call's turn and credits. It must be settled exactly once.
// The zero value reserves nothing.
type Reservation struct {
	account *Account
	latency *latency
	turn    turn
	credits int64
	charged time.Time  // a time in the periods that were charged
	granted bool       // by Valkey, and not from this replica's share
	despite storedWait // the account's stored wait when the call was admitted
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
	a.mu.Lock()
	defer a.unlock()
	now := a.view().now
	if report.Refused {
		r.refund()
		return 0
	}
	credits, mayExit := report.Cost(r.credits, a.billsFailures), !a.answered
	a.charge(r.charged, credits-r.credits)
	r.latency.observe(report)
	switch v, wait := report.Verdict, callpath.NamedWait(report.Verdict); {
	case v.Status == engine.StatusOK:
		if a.answered = true; a.wait == r.despite && a.wait.Ends > now.UnixMilli() {
			a.setWait(now, storedWait{}) // the limit was not the account's, or has ended early
		}
	case wait > 0 && callpath.BlamesAccount(v):
		a.setWait(now, storedWait{Ends: now.Add(wait).UnixMilli(), Confirmed: r.despite.Ends > now.UnixMilli()})
	}
	if mayExit && r.granted && a.unsent() {
		a.pause(context.Background(), handOver, nil, a.send(a.message(), timeout).Done())
	}
	if len(a.quotas) == 0 && !a.billsFailures {
		return 0
	}
	return credits
}

// refund undoes the reservation of a call that was never made. The account's mutex is held.
func (r *Reservation) refund() {
	r.account.charge(r.charged, -r.credits)
	r.account.rate.giveBack(r.turn, time.Now())
}
