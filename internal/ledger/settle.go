package ledger

import (
	"context"
	"time"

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
	charged time.Time // a time in the periods that were charged
	granted bool      // by Valkey, and not from this replica's share
	wait    int64     // the stored wait in spite of which the call goes, or 0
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
	_, now := a.lock()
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
	if mayExit && r.granted && a.unsent() {
		confirmed = a.tell()
	}
	return credits, confirmed
}

// tell sends the account's changes at once, whereas the link would first await its last
// reply. The channel is closed when the round trip ends. mu is held.
func (a *Account) tell() chan struct{} {
	m, done := a.message(nil), make(chan struct{})
	a.link.send(m, func(reply *reply) {
		defer close(done)
		v, _ := a.lock()
		defer a.unlock()
		a.hear(m, reply, v)
	})
	return done
}

// refund undoes the reservation of a call that was never made. mu is held.
func (a *Account) refund(r Reservation, now time.Time) {
	a.charge(r.charged, -r.credits)
	a.rate.giveBack(r.turn, now)
}
