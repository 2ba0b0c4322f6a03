package ledger

import (
	"maps"
	"slices"
	"time"
)

// A journal numbers an account's messages to Valkey, so that each call is counted
// once although messages are lost, late or repeated.
//
// Valkey keeps each replica's part of a quota as two sums: the claims that it has
// granted in the current round, and the rest, which every message states as a
// total. A replica starts a round whenever it knows the fate of all its claims, or
// has given up on one. The new round's total replaces both sums, and is a fencing
// token against the old round's messages.
type journal struct {
	seq, round int64
	inFlight   int       // messages of this round; 0 if the next one starts another
	stale      bool      // Valkey needs a full message, even if no count has changed
	heard      time.Time // zero until Valkey has first answered
	granted    time.Time // when it last granted a claim
}

// A message is all that a replica has to tell about an account, and perhaps one
// call's claim. Durations are in µs, and times in Unix ms.
type message struct {
	Account string          `json:"account"`
	Seq     int64           `json:"seq"`
	Round   int64           `json:"round"`
	Engines []string        `json:"engines,omitempty"`
	Quotas  []quotaMessage  `json:"quotas,omitempty"`
	Windows []windowMessage `json:"windows,omitempty"`
	Wait    waitChange      `json:"wait"`
	Claim   *claimMessage   `json:"claim,omitempty"`

	Interval int64 `json:"interval"`
}

type quotaMessage struct {
	Period  Period   `json:"period"`
	Limit   int64    `json:"limit,string"` // Lua's numbers would round a large one
	Start   int64    `json:"start"`
	Resets  int64    `json:"resets"`
	Granted int64    `json:"granted"`
	Rest    int64    `json:"rest"`
	Known   snapshot `json:"known"`
}

type windowMessage struct {
	Name    string     `json:"name"`
	Span    int64      `json:"span"`
	Limit   int64      `json:"limit"`
	Changes requestLog `json:"changes,omitempty"`
	Known   requestLog `json:"known,omitempty"` // in case Valkey has lost the log
}

type claimMessage struct {
	Credits  int64 `json:"credits"`
	Requests int64 `json:"requests"` // 0 if the call has its turn
	Patience int64 `json:"patience"` // the longest wait for a turn
	Bound    bool  `json:"bound"`    // by a stored wait
}

// An answer is the script's to a message.
type answer struct {
	Outcome string                `json:"outcome"`
	Turn    int64                 `json:"turn"` // from now; the first free one, if the claim got none
	Next    int64                 `json:"next"` // from now
	Wait    int64                 `json:"wait"`
	Quotas  map[Period]snapshot   `json:"quotas"`
	Logs    map[string]requestLog `json:"logs"`
	Renews  int64                 `json:"renews"` // the end of the period that lacks the credits
}

// The outcomes of a message.
const (
	granted  = "granted"
	outdated = "outdated" // its round or its period has ended, so nothing was done
	noCredit = "quota"
	noTurn   = "rate"
	waiting  = "wait"
)

// unsent reports whether Valkey lacks anything that this replica knows. mu is held.
func (a *Account) unsent() bool {
	return a.journal.stale ||
		slices.ContainsFunc(a.quotas, func(q quota) bool { return q.spent-q.granted != q.told }) ||
		slices.ContainsFunc(a.rate.windows, func(w window) bool { return len(w.unsent) > 0 })
}

// message returns the next message, which must be sent and then given to hear. mu is held.
func (a *Account) message(claim *claimMessage) *message {
	j := &a.journal
	if j.seq++; j.inFlight == 0 {
		j.round = j.seq
	}
	m := &message{Account: a.name, Seq: j.seq, Round: j.round, Wait: a.wait.change, Claim: claim, Interval: a.rate.interval.Microseconds()}
	for i := range a.quotas {
		q := &a.quotas[i]
		if j.inFlight == 0 {
			q.granted = 0
		}
		q.told = q.spent - q.granted
		m.Quotas = append(m.Quotas, quotaMessage{q.period, q.limit, q.start.UnixMilli(), q.resets.UnixMilli(), q.granted, q.told, q.known})
	}
	for i := range a.rate.windows {
		w := &a.rate.windows[i]
		m.Windows = append(m.Windows, windowMessage{Name: w.name, Span: w.span, Limit: w.limit})
		if len(w.unsent) > 0 {
			m.Windows[i].Changes, w.unsent = w.unsent, requestLog{}
		}
		if j.stale {
			m.Windows[i].Known = maps.Clone(w.told)
		}
	}
	if j.stale {
		m.Engines = slices.Collect(maps.Keys(a.engines))
	}
	j.inFlight++
	j.stale = false
	return m
}

// hear takes in the reply to m, and reports whether Valkey acted on m. mu is held.
func (a *Account) hear(m *message, r *reply, v view) bool {
	j, current := &a.journal, m.Round == a.journal.round && a.journal.inFlight > 0
	if current {
		j.inFlight--
	}
	if r.err != nil || r.Outcome == outdated {
		if j.stale = true; current {
			j.inFlight = 0
		}
		for i, w := range m.Windows {
			for leaves, n := range w.Changes {
				// A change may have been made already. Repeated, an addition errs on the safe side.
				a.rate.windows[i].unsent[leaves] += max(n, 0)
			}
		}
		return false
	}

	complete := !v.onShares() || j.heard.IsZero()
	j.heard, a.wait.stored = time.Now(), r.Wait
	if a.wait.change == m.Wait {
		a.wait.change = waitChange{}
	}
	for i, sent := range m.Quotas {
		if q := &a.quotas[i]; q.resets.UnixMilli() == sent.Resets {
			q.hear(r.Quotas[q.period], complete)
			if current && r.Outcome == granted {
				q.granted += m.Claim.Credits
			}
		}
	}
	if complete {
		now := v.now()
		a.rate.hear(now, now.Add(micros(r.Next)-r.took), r.Logs, m.Seq == j.seq && j.inFlight == 0 && !a.unsent())
	}
	return true
}
