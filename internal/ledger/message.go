package ledger

import (
	"context"
	"maps"
	"slices"
	"time"
)

// A message is all that a replica has to tell about an account, and perhaps one
// call's claim. Durations are in µs.
//
// A message states the replica's running totals, and Valkey keeps those of the highest
// Seq. It is thus idempotent: each call is counted once, although messages are lost,
// late or repeated. Valkey holds the credits of a granted claim until a later message
// shows that the claim is no longer pending.
type message struct {
	Account  string     `json:"account"`
	Seq      int64      `json:"seq"`     // 0 if the replica has had no call, and so needs no part in the count
	Pending  int64      `json:"pending"` // credits of earlier claims
	Quotas   []quota    `json:"quotas,omitempty"`
	Interval int64      `json:"interval"`
	Windows  []window   `json:"windows,omitempty"`
	Wait     storedWait `json:"wait"`
	Engines  []string   `json:"engines,omitempty"`

	Credits  int64 `json:"credits"`  // 0 if there is no claim
	Requests int64 `json:"requests"` // 0 if the call has its turn
	Patience int64 `json:"patience"` // the longest wait for a turn
	Bound    bool  `json:"bound"`    // a stored wait refuses the claim

	// The account's mutex guards these.
	reply  *reply
	unused func(turn) // takes a turn that is granted after the call has stopped waiting
}

// A reply is the script's to any operation.
type reply struct {
	Outcome  string `json:"outcome"`
	Now      int64  `json:"now,string"` // Valkey's clock, in Unix µs
	Epoch    string `json:"epoch"`
	Replicas int64  `json:"replicas,string"`

	Turn   int64                 `json:"turn"`   // µs from Now; the first free one, if the claim got none
	Next   int64                 `json:"next"`   // µs from Now to the next evenly spaced turn
	Renews int64                 `json:"renews"` // the end of the period that lacks the credits
	Wait   storedWait            `json:"wait"`
	Quotas []snapshot            `json:"quotas"`
	Logs   map[string]requestLog `json:"logs"`

	arrived time.Time
	took    time.Duration
}

// The outcomes of an operation.
const (
	granted  = "granted"
	outdated = "outdated" // the message's period has ended, so nothing was done
	noCredit = "quota"
	noTurn   = "rate"
	waiting  = "wait"
	changed  = "changed" // by an operator
)

// turn returns the turn that r gives. The wait for it began at some moment of the
// round trip, and the call must not be early.
func (r *reply) turn(requests int64) turn {
	return turn{due: r.arrived.Add(time.Duration(r.Turn) * time.Microsecond), logged: (r.Now + r.Turn) / 1000, requests: requests}
}

// unsent reports whether Valkey lacks anything that this replica knows.
func (a *Account) unsent() bool {
	return a.stale ||
		slices.ContainsFunc(a.quotas, func(q quota) bool { return q.Spent != q.Known.Mine }) ||
		slices.ContainsFunc(a.rate.windows, func(w window) bool { return len(w.Unsent) > 0 })
}

// message returns the next message, which must be given to send or exchange.
func (a *Account) message() *message {
	if len(a.engines) > 0 {
		a.seq++
	}
	a.inFlight++
	m := &message{
		Account: a.name, Seq: a.seq, Pending: a.pending, Quotas: slices.Clone(a.quotas), Wait: a.wait,
		Interval: a.rate.interval.Microseconds(), Windows: a.rate.report(a.stale),
	}
	if a.stale {
		m.Engines, a.stale = slices.Collect(maps.Keys(a.engines)), false
	}
	return m
}

// send starts m's round trip. The context ends with the round trip, at Close, or after
// a silence of the given length, which is taken to mean that Valkey is away.
func (a *Account) send(m *message, silence time.Duration) context.Context {
	trip, end := context.WithCancel(a.link.ctx)
	a.link.spawn(func(ctx context.Context) {
		defer end()
		watchdog := time.AfterFunc(silence, func() {
			a.link.lose(errUnanswered)
			end()
		})
		defer watchdog.Stop()
		_ = a.exchange(ctx, m) // the link notes a failure
	})
	return trip
}

// exchange makes m's round trip, and takes in the reply. mu is not held.
func (a *Account) exchange(ctx context.Context, m *message) error {
	r, err := a.link.run(ctx, "account", m)
	a.mu.Lock()
	defer a.unlock()
	v := a.view()
	a.inFlight--
	if m.reply = r; err != nil || r.Outcome == outdated {
		a.stale = true
		a.rate.reportAgain(m.Windows)
		return err
	}

	// After an outage, other replicas may have calls still to report.
	complete := v.state == connected || a.heard.IsZero()
	if a.heard = r.arrived; r.Wait.Written >= a.wait.Written {
		a.wait = r.Wait
	}
	for i, s := range r.Quotas {
		if q := &a.quotas[i]; q.Resets == m.Quotas[i].Resets {
			q.hear(s, complete)
		}
	}
	if complete {
		a.epoch = r.Epoch
		a.rate.hear(r.arrived, r.arrived.Add(time.Duration(r.Next)*time.Microsecond-r.took), r.Logs, m.Seq == a.seq && a.inFlight == 0)
	}
	if r.Outcome == granted && m.unused != nil {
		m.unused(r.turn(m.Requests))
	}
	return nil
}
