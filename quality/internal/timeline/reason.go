package timeline

import (
	"slices"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/stats"
)

// Operator is the reason of the calls that an operator's suspension refused.
const Operator = "operator"

// MainReason returns the commonest reason why calls got no answer, or "".
func MainReason(all *stats.Counts) string {
	c := withoutTenants(all)
	var reason string
	var most, unexplained int64
	consider := func(name string, calls int64) {
		if calls > most {
			reason, most = name, calls
		}
	}
	answered := c.ByStatus[engine.StatusOK] > 0
	for r := engine.ReasonNone + 1; r < engine.NumReasons; r++ {
		unexplained -= c.ByReason[r]
		if r != engine.ReasonBadRequest || !answered {
			consider(r.String(), c.ByReason[r])
		}
	}
	// A reason says more than a status, so a status stands only for the calls
	// that have no reason.
	statuses := [...]engine.Status{engine.StatusError, engine.StatusTimeout, engine.StatusRateLimited, engine.StatusBlocked}
	for _, status := range statuses {
		unexplained += c.ByStatus[status]
	}
	for _, status := range statuses {
		consider(status.String(), min(unexplained, c.ByStatus[status]))
	}
	if !answered {
		consider(engine.StatusCanceled.String(), c.ByStatus[engine.StatusCanceled])
	}
	consider(engine.CauseQuota.String(), c.Refused[engine.CauseQuota])
	consider(Operator, c.Paused)
	if most == 0 { // the other refusals only follow from earlier failures
		consider(engine.CauseSuspended.String(), c.Refused[engine.CauseSuspended])
		consider(engine.CauseSaturated.String(), c.Refused[engine.CauseSaturated])
		consider("refused", c.Refused[engine.CauseOther])
	}
	return reason
}

// Reasons returns why calls were first and last being lost in entries, which are a
// part of h's timeline. Calls that an operator's suspension refused are left out.
func (h *History) Reasons(entries []*Entry) (first, last string) {
	// Where few calls are answered, the engine's everyday failures cannot outnumber the cause.
	var telling []*stats.Counts
	waited := false
	for _, e := range entries {
		if r := e.Of[Missed]; r.N > 0 && r.Sum >= 0.75*r.N {
			if waited = waited || e.Gated > 0; e.hasCause() {
				telling = append(telling, ownLosses(e.Counts))
			}
		}
	}
	if n := len(telling); n > 0 {
		return MainReason(telling[0]), newestReason(telling[n-1], telling[max(n-2, 0)])
	}
	c := CountsOf(entries)
	if len(entries) > 0 && !slices.ContainsFunc(entries, (*Entry).hasCause) {
		// The failures that opened the breaker came just before.
		if at := slices.Index(h.Timeline, entries[0]); at > 0 {
			c.Add(h.Timeline[at-1].Counts)
		}
	}
	c = ownLosses(c)
	if last = demandedWait(c); !waited || last == "" {
		last = MainReason(c)
	}
	return last, last
}

// ownLosses returns the counts less the calls lost for a tenant's key or by an operator's order.
func ownLosses(all *stats.Counts) *stats.Counts {
	c := *withoutTenants(all)
	c.Refused[engine.CauseSuspended] -= c.Paused
	c.Paused, c.Tenant = 0, stats.TenantLosses{}
	return &c
}

// hasCause reports whether e shows why calls were lost, and not only that a
// breaker refused them.
func (e *Entry) hasCause() bool {
	return e.Of[Missed].Sum > e.Of[Unanswered].Sum && e.Answers() <= 0 ||
		e.Of[Errors].N > e.Answers() || withoutTenants(e.Counts).Refused[engine.CauseQuota] > 0
}

// newestReason is the main reason of the latest period, unless the period has one
// that the period before lacked. The new reason then came after the old.
func newestReason(latest, before *stats.Counts) string {
	reason, most := MainReason(latest), int64(4) // a few calls may be chance
	for r, calls := range latest.ByReason {
		if calls > most && before.ByReason[r] == 0 {
			reason, most = engine.Reason(r).String(), calls
		}
	}
	return reason
}

// demandedWait returns the reason of a failure after which the gate may go for
// minutes without a trial call, or "". One such call is enough.
func demandedWait(c *stats.Counts) string {
	for _, r := range [...]engine.Reason{engine.ReasonAuth, engine.ReasonQuota, engine.ReasonCaptcha} {
		if c.ByReason[r] > 0 {
			return r.String()
		}
	}
	for _, s := range [...]engine.Status{engine.StatusRateLimited, engine.StatusBlocked} {
		if c.ByStatus[s] > 0 {
			return s.String()
		}
	}
	return ""
}
