package quality

import (
	"fmt"
	"strconv"

	"github.com/otelsearch/otelsearch/quality/internal/prose"
	"github.com/otelsearch/otelsearch/quality/internal/timeline"
	"github.com/otelsearch/otelsearch/stats"
)

// A Signal is one figure on which an engine is compared with its own history.
//
// An answer is a call that succeeded. Results, scores and the off-topic share
// are taken over the answers that are not empty, which keeps one fault from
// showing as three. A day with only its six [stats.Totals] cannot tell those apart,
// and counts every answer.
//
// The shares of calls leave out those that say nothing of the engine: calls that
// were canceled, shed, rejected as bad queries, lost for one tenant's key, or
// refused by an operator or for our own rate or load.
type Signal uint8

// The signals.
const (
	Traffic     Signal = iota // calls in the period
	Errors                    // errors and timeouts, as a share of calls
	Blocked                   // blocks, as a share of calls; needs the detail
	RateLimited               // rate limits, as a share of calls
	Empty                     // empty answers, as a share of answers; needs the detail
	OffTopic                  // off-topic answers, as a share of answers; needs the detail
	Results                   // results per answer
	Score                     // mean score per answer
	Latency                   // mean milliseconds per call
	Unanswered                // failures, and calls refused for them or for a quota, as a share of calls
	Partial                   // partial answers, as a share of answers; needs the detail
	Agreement                 // top results that a peer returned too, as a share of those compared; needs package fanout

	numSignals = iota // each has the number of its timeline.Figure
)

// Signals returns every signal, in the order in which a [Report] lists them.
func Signals() (all []Signal) {
	for _, f := range timeline.Signals {
		all = append(all, Signal(f))
	}
	return all
}

// String returns the signal's name in JSON and metrics, such as "error_rate".
func (s Signal) String() string {
	if s >= numSignals {
		return "Signal(" + strconv.Itoa(int(s)) + ")"
	}
	return prose.Figures[s].Name
}

// MarshalText returns the same name as String.
func (s Signal) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (s *Signal) UnmarshalText(text []byte) error {
	for known := range Signal(numSignals) {
		if known.String() == string(text) {
			*s = known
			return nil
		}
	}
	return fmt.Errorf("unknown signal %q", text)
}

// Label returns a heading for the signal, such as "Error rate".
func (s Signal) Label() string { return prose.Figures[s].Label }

// Format writes a value of the signal with its unit, such as "2.5%" or "1,340 ms".
func (s Signal) Format(value float64) string { return prose.Value(timeline.Figure(s), value) }

// Of returns the signal's value over the calls of a minute, an hour or any
// other counts. It reports false if they hold no call that tells it.
func (s Signal) Of(c *stats.Counts) (value float64, known bool) {
	return s.of(timeline.NewTally(c))
}

// OfTotals is Of for a day, as OfTotals(day.Totals, day.Detail), or for several,
// as OfTotals(stats.Sum(days)). The detail may be nil.
func (s Signal) OfTotals(totals stats.Totals, detail *stats.Detail) (value float64, known bool) {
	return s.of(timeline.DayTally(&totals, detail))
}

func (s Signal) of(t timeline.Tally) (value float64, known bool) {
	if s >= numSignals || t.Shown(timeline.Figure(s)).N <= 0 {
		return 0, false
	}
	return t.Shown(timeline.Figure(s)).Value(), true
}

// Lost returns how many of the calls in c got no answer, and of how many. They are
// the two parts of the [Unanswered] share, plus the calls that an operator's
// suspension refused.
func Lost(c *stats.Counts) (lost, calls int64) {
	t := timeline.NewTally(c)
	return int64(t.Lost().Sum), int64(t.Lost().N)
}

// MainReason returns the commonest reason why calls got no answer: the name of
// an engine.Reason such as "auth" or "quota", or else of an engine.Status such as
// "timeout", or "operator". If no call failed, it names the refusals: "suspended",
// "saturated" or "refused". It is empty if no call was lost.
func MainReason(c *stats.Counts) string { return timeline.MainReason(c) }
