package quality

import (
	"fmt"
	"math"
	"strconv"

	"github.com/otelsearch/otelsearch/stats"
)

// A Signal is one figure on which an engine is compared with its own history.
//
// An answer is a call that succeeded. Taking results and scores per answer,
// not per query, keeps one fault from showing as three.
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
	Score                     // mean score per answer, an empty one counting as zero
	Latency                   // mean milliseconds per call
	Unanswered                // calls without an answer, for any reason that is the engine's, as a share of calls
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
	Agreement:   {"agreement", "Agreement", &shareGauge, true},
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

// Format writes a value of the signal with its unit, such as "2.5%" or "340 ms".
func (s Signal) Format(value float64) string {
	switch {
	case s == Traffic && math.Round(value) == 1:
		return "1 call"
	case s == Traffic:
		return strconv.FormatFloat(value, 'f', 0, 64) + " calls"
	case s == Latency:
		return round(value, 2) + " ms"
	case signals[s].gauge == &shareGauge:
		return round(100*value, 2) + "%"
	default:
		return round(value, 3)
	}
}

// round writes v in full, less the decimals past its first few digits.
func round(v float64, digits int) string {
	if v != 0 {
		unit := math.Pow10(max(0, digits-1-int(math.Floor(math.Log10(math.Abs(v))))))
		v = math.Round(v*unit) / unit
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}

// of returns the signal's value in p as a sum over a number of calls, which is
// zero when the value is unknown.
func (s Signal) of(p *period) (sum, calls float64) {
	switch {
	case s == Traffic:
		return float64(p.made), p.expected
	case p.day != nil:
		return s.ofDay(p.day)
	case p.hour == nil, s == Latency && p.hour.LatencyMicros == 0: // nothing was timed
		return 0, 0
	default:
		var t tally
		t.set(p.hour)
		return t[s].sum, t[s].n
	}
}

func (s Signal) ofDay(d *stats.Day) (sum, calls float64) {
	var t tally
	t.setDay(&d.Totals, d.Detail)
	return t[s].sum, t[s].n
}
