package quality

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/printable"
	"github.com/otelsearch/otelsearch/stats"
)

// An Incident is one unbroken time in which an engine was not well, whichever
// signals showed it. An engine's incidents never overlap, so at most one is open.
//
// Its times are as exact as the stats: minutes for three hours, then hours. So
// Start can move, and incidents of one hour become one. Use [Report.Incident] to
// find an incident again.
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

	Findings []Finding `json:"findings"` // the signals that show it; never nil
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

// Lost returns how many of the calls in c got no answer, and of how many: the two
// parts of the [Unanswered] share. [MainReason] says why.
func Lost(c *stats.Counts) (lost, calls int64) {
	var t tally
	t.set(c)
	r := t[t.unanswered()]
	return int64(r.sum), int64(r.n)
}

// A Warning says that a quota is about to run out. Its Account, and its Quota's
// Period and Resets, identify it.
type Warning struct {
	Account string      `json:"account"` // the engine's name, unless its calls name an account
	Quota   stats.Quota `json:"quota"`
	Text    string      `json:"text"` // in a sentence, without the account's name
}

func warnings(gates []stats.Gate, now time.Time) []Warning {
	all := []Warning{}
	for _, g := range gates {
		for _, q := range g.Quotas {
			if q.Left > 0 && !q.RunsOut.IsZero() && (q.Left <= q.Limit/5 || q.RunsOut.Sub(now) <= time.Hour) {
				all = append(all, Warning{g.Engine, q, fmt.Sprintf("The %s's quota has %s of %s left, and at this pace runs out at %s.",
					q.Period, printable.Count(q.Left), printable.Count(q.Limit), q.RunsOut.Format(timeLayout))})
			}
		}
	}
	return all
}

// incidents joins the episodes that overlap.
func (j *judge) incidents(name string, episodes []episode) []Incident {
	slices.SortStableFunc(episodes, func(a, b episode) int { return a.Since.Compare(b.Since) })
	all := []Incident{}
	for _, e := range episodes {
		end := e.Until
		if end.IsZero() && !e.lasts(j.now) {
			end = e.last.end()
		}
		if n := len(all); n == 0 || !all[n-1].Open() && e.Since.After(all[n-1].End) {
			all = append(all, Incident{Engine: name, Start: e.Since, End: end})
		}
		i := &all[len(all)-1]
		if end.IsZero() || !i.Open() && end.After(i.End) {
			i.End = end
		}
		i.Down = i.Down || e.Signal == Unanswered && e.kind == unbroken
		i.Findings = append(i.Findings, e.finding())
	}
	for at := range all {
		i := &all[at]
		counts := sum(j.between(i.Start, i.End))
		i.Lost, i.Calls = Lost(counts)
		i.Reason, i.Text = MainReason(counts), i.Findings[0].Text
	}
	return all
}

// addGate makes the report and its open incident agree with the gate's state.
func (r *Report) addGate(g stats.Gate) {
	s := g.Suspension
	if s == nil && len(r.Findings) == 0 {
		r.Incidents = slices.DeleteFunc(r.Incidents, Incident.Open)
		return
	}
	if r.Current() == nil && s != nil {
		r.Incidents = append(r.Incidents, Incident{Engine: r.Engine, Start: s.Since, Text: "It is " + s.String() + "."})
	}
	i := r.Current()
	if r.State = Degraded; s != nil {
		r.Down, i.Reason, i.Operator = true, cmp.Or(s.Why(), i.Reason), s.Operator
	}
	if i.Down, i.Findings = r.Down, r.Findings; i.Operator {
		r.State = Paused
	} else if len(r.Findings) > 0 {
		i.Text = r.Findings[0].Text
	}
}
