package ledger

import (
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
)

// A latency estimates how long an engine takes, as TCP estimates a round trip
// (RFC 6298), so that a wait for a turn leaves time for the answer.
type latency struct {
	known           bool
	mean, deviation time.Duration
}

func (l *latency) observe(r *callpath.Report) {
	switch status := r.Verdict.Status; {
	case status != engine.StatusOK && (status != engine.StatusTimeout || r.Latency <= l.mean):
		// A timeout shows only that the answer would have taken longer.
	case !l.known:
		*l = latency{true, r.Latency, r.Latency / 8}
	default:
		l.deviation += ((r.Latency - l.mean).Abs() - l.deviation) / 4
		l.mean += (r.Latency - l.mean) / 8
	}
}

// spare returns how much of the time before its deadline a call can spend waiting,
// if the wait may overrun by slack.
func (l *latency) spare(allowed, slack time.Duration) time.Duration {
	need := l.mean + 4*l.deviation + slack
	if !l.known {
		need = min(allowed/4, 250*time.Millisecond)
	}
	return max(allowed-need, allowed/20, 0)
}
