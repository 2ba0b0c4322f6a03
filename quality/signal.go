package quality

import (
	"fmt"
	"math"
	"strconv"

	"github.com/otelsearch/otelsearch/internal/printable"
)

// A Signal is one figure on which an engine is compared with its own history.
//
// An answer is a call that succeeded. Results, scores and the off-topic share
// are taken over the answers that are not empty, which keeps one fault from
// showing as three. Six fields cannot tell those apart, and count every answer.
//
// The shares of calls leave out those that say nothing of the engine: calls that
// were canceled, shed, rejected as bad queries, or refused by our own limits.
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
	Unanswered                // failures of any kind, and calls refused for them, as a share of calls
	Partial                   // partial answers, as a share of answers; needs the detail
	Agreement                 // top results that a peer returned too, as a share of those compared; needs package fanout

	numSignals = iota
)

// Signals returns every signal, in the order in which a [Report] lists them.
func Signals() []Signal {
	return []Signal{Traffic, Unanswered, Errors, Blocked, RateLimited, Empty, Partial, OffTopic, Agreement, Results, Score, Latency}
}

var signals = [...]struct {
	name, label string
	gauge       *gauge
	needsDetail bool
}{
	Traffic:     {"traffic", "Traffic", &trafficGauge, false},
	Errors:      {"error_rate", "Error rate", &shareGauge, false},
	Blocked:     {"blocked_share", "Blocked share", &shareGauge, true},
	RateLimited: {"rate_limit_rate", "Rate-limited share", &shareGauge, false},
	Empty:       {"empty_share", "Empty share", &shareGauge, true},
	OffTopic:    {"off_topic_share", "Off-topic share", &shareGauge, true},
	Results:     {"results_per_query", "Results per answer", &yieldGauge, false},
	Score:       {"avg_score", "Score per answer", &yieldGauge, false},
	Latency:     {"avg_latency_ms", "Average latency", &latencyGauge, false},
	Unanswered:  {"unanswered_share", "Unanswered share", &shareGauge, false},
	Partial:     {"partial_share", "Partial share", &shareGauge, true},
	Agreement:   {"agreement", "Agreement", &agreementGauge, true},
}

// String returns the signal's name in JSON and metrics, such as "error_rate".
func (s Signal) String() string {
	if int(s) >= len(signals) {
		return "Signal(" + strconv.Itoa(int(s)) + ")"
	}
	return signals[s].name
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
func (s Signal) Label() string { return signals[s].label }

// Format writes a value of the signal with its unit, such as "2.5%" or "1,340 ms".
func (s Signal) Format(value float64) string {
	switch {
	case s == Traffic && math.Round(value) == 1:
		return "1 call"
	case s == Traffic:
		return printable.Number(math.Round(value), 0) + " calls"
	case s == Latency:
		return printable.Number(value, 2) + " ms"
	case signals[s].gauge.scale == shareScale:
		return printable.Percent(value)
	default:
		return printable.Number(value, 3)
	}
}

// countsFailures reports whether s is a share of calls that got no answer.
func (s Signal) countsFailures() bool {
	return s == Unanswered || s == Errors || s == Blocked || s == RateLimited
}
