package timeline

import (
	"math"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/stats"
)

// A Figure is one ratio of a [Tally].
type Figure uint8

// The figures. Up to Agreement they are package quality's signals, in the same
// order, and are described there.
const (
	Traffic Figure = iota
	Errors
	Blocked
	RateLimited
	Empty
	OffTopic
	Results
	Score
	Latency
	Unanswered
	Partial
	Agreement

	// Missed is Unanswered with canceled calls and rejected queries counted in.
	// Those are the caller's doing while the engine answers other calls, and the
	// engine's when it answers none.
	Missed

	// HardEmpty and HardOffTopic are the parts of Empty and OffTopic that came from
	// hard queries: those that an earlier engine of a chain could not answer.
	HardEmpty
	HardOffTopic

	numFigures = iota
)

// Signals are the figures that are judged, in the order in which they are reported.
var Signals = []Figure{Traffic, Unanswered, Errors, Blocked, RateLimited, Empty, Partial, OffTopic, Agreement, Results, Score, Latency}

// IsFailure reports whether f is a share of calls that got no answer.
func (f Figure) IsFailure() bool {
	return f == Unanswered || f == Errors || f == Blocked || f == RateLimited
}

// IsShare reports whether f's values lie between 0 and 1.
func (f Figure) IsShare() bool { return f != Traffic && f != Results && f != Score && f != Latency }

// NeedsDetail reports whether a day's six totals cannot tell f.
func (f Figure) NeedsDetail() bool {
	return f == Blocked || f == Empty || f == OffTopic || f == Partial || f == Agreement
}

// A Ratio is a sum over N calls, kept apart so that periods can be added up. Its
// value is unknown if N is zero.
type Ratio struct{ Sum, N float64 }

// Value returns the mean per call.
func (r Ratio) Value() float64 { return r.Sum / r.N }

// Add adds other's calls to r.
func (r *Ratio) Add(other Ratio) { r.Sum, r.N = r.Sum+other.Sum, r.N+other.N }

// Minus returns r without the calls of part.
func (r Ratio) Minus(part Ratio) Ratio { return Ratio{r.Sum - part.Sum, r.N - part.N} }

// A Tally holds every figure of one set of calls. This file alone defines them.
type Tally struct {
	Counts *stats.Counts
	Of     [numFigures]Ratio

	Calls  float64 // all of them, dispatched or refused
	Hard   float64 // those with a hard query
	Gated  float64 // those refused because the engine was suspended or its quota spent
	Paused float64 // those refused because an operator had suspended the engine
}

// NewTally returns the figures of some counts.
func NewTally(all *stats.Counts) (t Tally) {
	t.set(all)
	return t
}

func (t *Tally) set(all *stats.Counts) {
	c := withoutTenants(all)
	status := &c.ByStatus
	var (
		answers     = float64(status[engine.StatusOK])
		nonEmpty    = answers - float64(c.Empty)
		blocked     = float64(status[engine.StatusBlocked])
		rateLimited = float64(status[engine.StatusRateLimited])
		rejected    = float64(min(c.ByReason[engine.ReasonBadRequest], status[engine.StatusError]))
		errors      = float64(status[engine.StatusError]) + float64(status[engine.StatusTimeout]) - rejected
		failed      = errors + blocked + rateLimited
		byCallers   = rejected + float64(status[engine.StatusCanceled])
		dispatched  = total(all.ByStatus[:])
		gated       = float64(max(c.Refused[engine.CauseSuspended]-c.Paused, 0)) + float64(c.Refused[engine.CauseQuota])

		// Refusals for our own rate or load are left out, since they say nothing of the engine.
		lost = failed + gated + float64(c.Refused[engine.CauseSaturated]) + float64(c.Refused[engine.CauseOther])
	)
	*t = Tally{
		Counts: all, Calls: dispatched + total(all.Refused[:]), Hard: float64(c.Backup.Calls), Gated: gated, Paused: float64(c.Paused),
		Of: [numFigures]Ratio{
			Traffic:      {dispatched, 1},
			Unanswered:   {lost, answers + lost},
			Missed:       {lost + byCallers, answers + lost + byCallers},
			Errors:       {errors, answers + failed},
			Blocked:      {blocked, answers + failed},
			RateLimited:  {rateLimited, answers + failed},
			Empty:        {float64(c.Empty), answers},
			Partial:      {float64(c.Partial), answers},
			OffTopic:     {float64(c.OffTopic), nonEmpty},
			Agreement:    {float64(c.Agreed), float64(c.Compared)},
			Results:      {float64(c.Results), nonEmpty},
			Score:        {float64(c.Score) / 1000, nonEmpty},
			Latency:      {float64(c.LatencyMicros) / 1000, dispatched},
			HardEmpty:    {float64(c.Backup.Empty), float64(c.Backup.OK)},
			HardOffTopic: {float64(c.Backup.OffTopic), float64(c.Backup.OK - c.Backup.Empty)},
		},
	}
}

func total(counts []int64) (sum float64) {
	for _, n := range counts {
		sum += float64(n)
	}
	return sum
}

// withoutTenants returns the counts less the calls that were lost for one
// tenant's key.
func withoutTenants(all *stats.Counts) *stats.Counts {
	t := all.Tenant
	if t == (stats.TenantLosses{}) {
		return all
	}
	// The stats do not say which status or cause each loss had, so the likeliest gives first.
	take := func(n int64, from ...*int64) {
		for _, count := range from {
			taken := min(n, *count)
			*count, n = *count-taken, n-taken
		}
	}
	c := *all
	failed, limited, blocked := &c.ByStatus[engine.StatusError], &c.ByStatus[engine.StatusRateLimited], &c.ByStatus[engine.StatusBlocked]
	take(t.RateLimited, limited)
	take(t.Blocked, blocked)
	take(t.BadRequest, failed)
	take(t.Quota, limited, failed, blocked)
	take(t.Auth, failed, blocked)
	take(t.BadRequest, &c.ByReason[engine.ReasonBadRequest])
	take(t.Quota, &c.ByReason[engine.ReasonQuota])
	take(t.Auth, &c.ByReason[engine.ReasonAuth])
	c.Refused[engine.CauseSuspended] -= c.Paused
	take(t.Refused, &c.Refused[engine.CauseSuspended], &c.Refused[engine.CauseQuota])
	c.Refused[engine.CauseSuspended] += c.Paused
	return &c
}

// DayTally returns the figures of a day's six totals, which cover every tracker's
// calls, and of its detail, which may be nil.
func DayTally(totals *stats.Totals, detail *stats.Detail) Tally {
	if detail == nil {
		detail = new(stats.Detail)
	}
	detailed := NewTally(&detail.Counts)
	if detail.Calls() >= totals.Queries {
		return detailed
	}
	c := detail.Counts
	c.Results, c.Score = totals.ResultsReturned, totals.TotalScore
	c.LatencyMicros = max(c.LatencyMicros, 1000*min(totals.TotalLatencyMS, math.MaxInt64/1000))
	c.ByStatus[engine.StatusError] = max(0, totals.Errors-c.ByStatus[engine.StatusTimeout])
	c.ByStatus[engine.StatusRateLimited] = totals.RateLimited
	c.ByStatus[engine.StatusOK] = 0
	c.ByStatus[engine.StatusOK] = max(0, totals.Queries-c.Calls())
	t := NewTally(&c)
	for f := range Figure(numFigures) {
		if f.NeedsDetail() {
			t.Of[f] = detailed.Of[f]
		}
	}
	return t
}

// takeOut removes some of t's calls, and leaves the stored counts as they are.
func (t *Tally) takeOut(counts *stats.Counts) {
	part := NewTally(counts)
	for f, r := range part.Of {
		t.Of[f] = t.Of[f].Minus(r)
	}
	t.Of[Traffic].N = 1 // traffic is a count, and not a mean
	t.Calls, t.Hard, t.Gated, t.Paused = t.Calls-part.Calls, t.Hard-part.Hard, t.Gated-part.Gated, t.Paused-part.Paused
	t.Counts = new(*t.Counts)
	t.Counts.Sub(counts)
}

// Answers returns the number of calls that succeeded.
func (t *Tally) Answers() float64 { return t.Of[Unanswered].N - t.Of[Unanswered].Sum }

// Shown returns a figure as people see it. Unanswered becomes [Missed] if no call
// was answered, and a share stays within 0 and 1, although the Collector can put a
// call and its flags into different minutes.
func (t *Tally) Shown(f Figure) Ratio {
	if f == Unanswered && t.Answers() <= 0 {
		f = Missed
	}
	r := t.Of[f]
	if f.IsShare() {
		r.Sum = max(min(r.Sum, r.N), 0)
	}
	return r
}

// Lost returns the calls that got no answer, those that an operator kept back included.
func (t *Tally) Lost() Ratio {
	r := t.Shown(Unanswered)
	return Ratio{r.Sum + t.Paused, r.N + t.Paused}
}

// HardPart returns the part of a figure that came from hard queries, if the stats tell it.
func (t *Tally) HardPart(f Figure) Ratio {
	switch f {
	case Empty:
		return t.Of[HardEmpty]
	case OffTopic:
		return t.Of[HardOffTopic]
	default:
		return Ratio{}
	}
}

// Ordinary returns a figure without the hard queries, which no engine answers as
// well as others. It is unknown if over a tenth were hard and cannot be taken out.
func (t *Tally) Ordinary(f Figure) Ratio {
	switch {
	case t.Hard == 0 || f.IsFailure():
		return t.Of[f]
	case f != Empty && f != OffTopic && t.Hard > t.Of[Traffic].Sum/10:
		return Ratio{}
	default:
		return t.Of[f].Minus(t.HardPart(f))
	}
}
