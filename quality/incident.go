package quality

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/quality/internal/prose"
	"github.com/otelsearch/otelsearch/stats"
)

// An Incident is one unbroken time in which an engine was not well, whichever
// signals showed it. An engine's incidents never overlap, so at most one is open.
//
// Its times are as exact as the stats: minutes for three hours, then hours, and
// days after [HourDays]. So Start can move, and incidents of one hour become one.
// Use [Report.Incident] to find an incident again.
type Incident struct {
	Engine string    `json:"engine"`
	Start  time.Time `json:"start"`
	End    time.Time `json:"end,omitzero"` // zero while it is open

	// Reason is the latest reason why calls were lost; see [MainReason]. It is
	// empty if the engine answered, but badly.
	Reason string `json:"reason,omitempty"`

	// Lost is how many of the Calls from Start to End got no answer; see [Lost].
	Lost  int64 `json:"lost"`
	Calls int64 `json:"calls"`

	Down     bool `json:"down"`              // no call is answered or, if it has ended, for some time none was
	Operator bool `json:"operator,omitzero"` // an operator suspended the engine, so it is no cause for an alert

	Findings []Finding `json:"findings"` // at least one; while it is open, those that last now
	Text     string    `json:"text"`     // all of the above in sentences, without the engine's name
}

// Open reports whether the incident still lasts.
func (i Incident) Open() bool { return i.End.IsZero() }

// Current returns the engine's open incident, or nil. There is one exactly when
// the state is [Degraded] or [Paused].
func (r Report) Current() *Incident {
	if n := len(r.Incidents); n > 0 && r.Incidents[n-1].Open() {
		return &r.Incidents[n-1]
	}
	return nil
}

// Incident returns the incident that was open at t or else the first after t, or
// nil. Given the Start that any replica saw at any time, it finds that incident
// as it is known now.
func (r Report) Incident(t time.Time) *Incident {
	if at := slices.IndexFunc(r.Incidents, func(i Incident) bool { return i.Open() || i.End.After(t) }); at >= 0 {
		return &r.Incidents[at]
	}
	return nil
}

// Incidents returns every engine's incidents that are open or ended after since,
// in order of their start.
func (a Assessment) Incidents(since time.Time) []Incident {
	all := []Incident{}
	for _, r := range a.Reports {
		for _, i := range r.Incidents {
			if i.Open() || i.End.After(since) {
				all = append(all, i)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Incident) int { return a.Start.Compare(b.Start) })
	return all
}

// A Warning says that a quota is about to run out. Its Account, and its Quota's
// Period and Resets, identify it.
type Warning struct {
	Account string      `json:"account"` // the engine's name, unless its calls name an account
	Quota   stats.Quota `json:"quota"`
	Text    string      `json:"text"` // in a sentence, without the account's name
}

// warnings returns the quotas that will not last, once a fifth or an hour of them is left.
func warnings(gates []stats.Gate, now time.Time) []Warning {
	all := []Warning{}
	for _, g := range gates {
		for _, q := range g.Quotas {
			account := cmp.Or(q.Account, g.Engine)
			told := func(w Warning) bool { return w.Account == account && w.Quota.Period == q.Period } // for another engine
			if !q.RunsOut.IsZero() && (q.Left <= q.Limit/5 || q.RunsOut.Sub(now) <= time.Hour) && !slices.ContainsFunc(all, told) {
				all = append(all, Warning{account, q, prose.Warning(&q)})
			}
		}
	}
	return all
}
