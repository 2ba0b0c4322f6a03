package quality

import (
	"math"
	"strconv"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/stats"
)

// A Signal is one figure on which an engine is compared with its own history.
//
// An answer is a call that succeeded. Taking results and scores per answer,
// not per query, keeps one fault from showing as three.
type Signal uint8

// The signals, in the order in which a [Report] lists them.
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
)

// Signals returns every signal.
func Signals() []Signal {
	return []Signal{Traffic, Errors, Blocked, RateLimited, Empty, OffTopic, Results, Score, Latency}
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
	Results:     {"results_per_query", "Results per query", &yieldGauge, false},
	Score:       {"avg_score", "Average score", &yieldGauge, false},
	Latency:     {"avg_latency_ms", "Average latency", &latencyGauge, false},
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
		return s.ofCounts(p.hour)
	}
}

func (s Signal) ofCounts(c *stats.Counts) (sum, calls float64) {
	answers := float64(c.ByStatus[engine.StatusOK])
	switch s {
	case Errors:
		return float64(c.ByStatus[engine.StatusError] + c.ByStatus[engine.StatusTimeout]), float64(c.Calls())
	case Blocked:
		return float64(c.ByStatus[engine.StatusBlocked]), float64(c.Calls())
	case RateLimited:
		return float64(c.ByStatus[engine.StatusRateLimited]), float64(c.Calls())
	case Empty:
		return float64(c.Empty), answers
	case OffTopic:
		return float64(c.OffTopic), answers
	case Results:
		return float64(c.Results), answers
	case Score:
		return float64(c.Score) / 1000, answers
	case Latency:
		return float64(c.LatencyMicros) / 1000, float64(c.Calls())
	default:
		return 0, 0
	}
}

// ofDay prefers the six fields, which cover every tracker's calls.
func (s Signal) ofDay(d *stats.Day) (sum, calls float64) {
	if signals[s].needsDetail {
		if d.Detail == nil {
			return 0, 0
		}
		return s.ofCounts(&d.Detail.Counts)
	}
	c := stats.Counts{Results: d.ResultsReturned, Score: d.TotalScore, LatencyMicros: 1000 * d.TotalLatencyMS}
	if d.Detail != nil {
		for _, status := range [...]engine.Status{engine.StatusBlocked, engine.StatusCanceled, engine.StatusShed} {
			c.ByStatus[status] = d.Detail.ByStatus[status]
		}
		if d.Detail.Calls() == d.Queries {
			c.LatencyMicros = d.Detail.LatencyMicros
		}
	}
	c.ByStatus[engine.StatusError] = d.Errors
	c.ByStatus[engine.StatusRateLimited] = d.RateLimited
	c.ByStatus[engine.StatusOK] = max(0, d.Queries-c.Calls())
	return s.ofCounts(&c)
}
