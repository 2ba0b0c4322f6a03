package quality

import (
	"math"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/stats"
)

// Of returns the signal's value over the calls of a minute, an hour or any
// other counts. It reports false if they hold no call that tells it.
func (s Signal) Of(c *stats.Counts) (value float64, known bool) {
	var t tally
	t.set(c)
	return t.figure(s)
}

// OfTotals is Of for a day, as OfTotals(day.Totals, day.Detail), or for several,
// as OfTotals(stats.Sum(days)). The detail may be nil.
func (s Signal) OfTotals(totals stats.Totals, detail *stats.Detail) (value float64, known bool) {
	var t tally
	t.setDay(&totals, detail)
	return t.figure(s)
}

// MainReason returns the commonest reason why calls got no answer: the name of
// an [engine.Reason] such as "auth", or else of an [engine.Status] such as
// "timeout", or "suspended" or "refused" if no call was let through. It is
// empty if there is no such call.
func MainReason(c *stats.Counts) string {
	var reason string
	var most, explained int64
	consider := func(name string, calls int64) {
		if calls > most {
			reason, most = name, calls
		}
	}
	answered := c.ByStatus[engine.StatusOK] > 0
	for r := engine.ReasonNone + 1; r < engine.NumReasons; r++ {
		explained += c.ByReason[r]
		if r != engine.ReasonBadRequest || !answered {
			consider(r.String(), c.ByReason[r])
		}
	}
	// A reason says more than a status, so a status stands only for the calls
	// that have no reason.
	statuses := [...]engine.Status{engine.StatusError, engine.StatusTimeout, engine.StatusRateLimited, engine.StatusBlocked}
	unexplained := -explained
	for _, status := range statuses {
		unexplained += c.ByStatus[status]
	}
	for _, status := range statuses {
		consider(status.String(), min(unexplained, c.ByStatus[status]))
	}
	if !answered {
		consider(engine.StatusCanceled.String(), c.ByStatus[engine.StatusCanceled])
	}
	if most == 0 { // a refusal is only the consequence of the failures before it
		consider(engine.CauseSuspended.String(), c.Refused[engine.CauseSuspended])
		consider(engine.CauseQuota.String(), c.Refused[engine.CauseQuota])
		consider("refused", c.Refused[engine.CauseOther])
	}
	return reason
}

// A ratio is a signal's value as a sum over a number of calls, so that periods
// can be added up. The value is unknown if n is zero.
type ratio struct{ sum, n float64 }

func (r ratio) value() float64 { return r.sum / r.n }

func (r *ratio) add(other ratio) { r.sum, r.n = r.sum+other.sum, r.n+other.n }

// A tally holds every signal's ratio over one set of calls. This is the one
// place that defines them.
type tally [numSignals + 2]ratio

// A tally's last ratios are not signals.
const (
	// missed is Unanswered with the canceled calls and the rejected queries counted
	// in. Those are the caller's doing while the engine answers other calls, and
	// the engine's when it answers none.
	missed Signal = numSignals + iota

	asked // Traffic with the refused calls counted in
)

func (t *tally) calls() float64 { return t[asked].sum }

func (t *tally) answers() float64 { return t[Unanswered].n - t[Unanswered].sum }

// sub takes a part of t's calls out of it.
func (t *tally) sub(part *tally) {
	for s, r := range part {
		t[s].add(ratio{-r.sum, -r.n})
	}
	t[Traffic].n, t[asked].n = 1, 1 // these are counts, and no shares of calls
}

func (t *tally) set(c *stats.Counts) {
	status := &c.ByStatus
	var (
		answers     = float64(status[engine.StatusOK])
		nonEmpty    = answers - float64(c.Empty)
		blocked     = float64(status[engine.StatusBlocked])
		rateLimited = float64(status[engine.StatusRateLimited])
		canceled    = float64(status[engine.StatusCanceled])
		rejected    = float64(min(c.ByReason[engine.ReasonBadRequest], status[engine.StatusError]))
		errors      = float64(status[engine.StatusError]) + float64(status[engine.StatusTimeout]) - rejected
		failed      = errors + blocked + rateLimited
		dispatched  = answers + failed + rejected + canceled + float64(status[engine.StatusShed])

		// A suspension or a breaker stands for calls that would have failed. The
		// other refusals come from our own limits.
		spared = float64(c.Refused[engine.CauseSuspended]) + float64(c.Refused[engine.CauseOther]) + float64(c.Refused[engine.CauseQuota])
	)
	var refused float64
	for _, n := range &c.Refused {
		refused += float64(n)
	}
	t[Traffic] = ratio{dispatched, 1}
	t[asked] = ratio{dispatched + refused, 1}
	t[Unanswered] = ratio{failed + spared, answers + failed + spared}
	t[missed] = ratio{failed + spared + rejected + canceled, answers + failed + spared + rejected + canceled}
	t[Errors] = ratio{errors, answers + failed}
	t[Blocked] = ratio{blocked, answers + failed}
	t[RateLimited] = ratio{rateLimited, answers + failed}
	t[Empty] = ratio{float64(c.Empty), answers}
	t[Partial] = ratio{float64(c.Partial), answers}
	t[OffTopic] = ratio{float64(c.OffTopic), nonEmpty}
	t[Agreement] = ratio{float64(c.Agreed), float64(c.Compared)}
	t[Results] = ratio{float64(c.Results), nonEmpty}
	t[Score] = ratio{float64(c.Score) / 1000, nonEmpty}
	t[Latency] = ratio{float64(c.LatencyMicros) / 1000, dispatched}
}

// setDay takes what it can from the six fields, which cover every tracker's
// calls, and the rest from the detail.
func (t *tally) setDay(totals *stats.Totals, detail *stats.Detail) {
	c := dayCounts(totals, detail)
	t.set(&c)
	if detail != nil && c.ByStatus == detail.ByStatus {
		return
	}
	var ours tally
	if detail != nil {
		ours.set(&detail.Counts)
	}
	for s := range Signal(numSignals) {
		if signals[s].needsDetail {
			t[s] = ours[s]
		}
	}
}

// dayCounts returns the detail's counts, with the calls of any other tracker added.
func dayCounts(totals *stats.Totals, detail *stats.Detail) (c stats.Counts) {
	if detail != nil {
		if c = detail.Counts; c.Calls() >= totals.Queries {
			return c
		}
	}
	c.Results, c.Score = totals.ResultsReturned, totals.TotalScore
	c.LatencyMicros = max(c.LatencyMicros, 1000*min(totals.TotalLatencyMS, math.MaxInt64/1000))
	c.ByStatus[engine.StatusError] = max(0, totals.Errors-c.ByStatus[engine.StatusTimeout])
	c.ByStatus[engine.StatusRateLimited] = totals.RateLimited
	c.ByStatus[engine.StatusOK] = 0
	c.ByStatus[engine.StatusOK] = max(0, totals.Queries-c.Calls())
	return c
}

// figure returns a signal's value as people see it.
func (t *tally) figure(s Signal) (value float64, known bool) {
	if s >= numSignals {
		return 0, false
	}
	if s == Unanswered {
		s = t.unanswered()
	}
	if t[s].n <= 0 {
		return 0, false
	}
	if s == missed || signals[s].gauge.scale == shareScale {
		// The Collector can put a call and its flags into different minutes.
		return clamp(t[s].value(), 0, 1), true
	}
	return t[s].value(), true
}

// behind returns the number of calls behind a figure.
func (t *tally) behind(s Signal) float64 {
	switch s {
	case Traffic:
		return t[s].sum
	case Unanswered:
		return t[t.unanswered()].n
	default:
		return t[s].n
	}
}

// unanswered returns the ratio that counts the calls without an answer.
func (t *tally) unanswered() Signal {
	if t.answers() > 0 {
		return Unanswered
	}
	return missed
}
