package gate

import (
	"slices"
	"time"
)

const (
	// gain is the most by which the limit changes in one round trip, as a share of itself.
	gain = 0.3

	// relapse is how soon a second suspension for timeouts shows that there is a queue.
	relapse = 30 * time.Second

	// The limit is lifted once it has refused nothing for quiet, and at the latest
	// after lifetime. If the engine is still saturated, the breaker finds that again.
	quiet    = 10 * time.Second
	lifetime = 5 * time.Minute
)

// A limiter keeps the calls in flight to a saturated engine few enough to be answered
// in time. It is off until the breaker has opened on timeouts that followed a queue.
// It reads no clock, and is not safe for concurrent use.
type limiter struct {
	limit    float64 // 0 while off; below 1, a pause follows each call
	floor    float64
	target   time.Duration // the latency to keep to
	patience time.Duration // the callers' deadline

	inFlight []instant // when each call was sent, oldest first
	pause    instant   // no call goes before this
	since    instant
	refused  instant

	// These two are kept up while the limiter is off.
	timeout  time.Duration // the latency of the latest call that timed out
	lastOpen instant       // when the breaker was last open on timeouts
}

// opened takes in that the breaker has opened on timeouts.
// A queue delays the answers before it stops them, and a hang does not.
func (l *limiter) opened(now instant, usual *baseline) {
	patience := l.timeout
	queued := usual.last > max(patience/3, usual.latency*5/4)
	if l.on(now) || usual.gap > 0 && (queued || now-l.lastOpen < relapse) {
		// By Little's law, this many calls in flight keep up the recent pace of answers.
		target := max(patience*2/3, usual.latency*5/4)
		limit := float64(target) / float64(max(usual.gap, time.Microsecond))
		*l = limiter{limit: limit, floor: limit / 8, target: target, patience: patience, since: now, refused: now}
	}
}

// on reports whether there is a limit, after lifting one that has had its time.
func (l *limiter) on(now instant) bool {
	if l.limit > 0 && (now-l.refused > quiet || now-l.since > lifetime) {
		l.lift()
	}
	return l.limit > 0
}

func (l *limiter) lift() { *l = limiter{} }

// admit takes a place for a call, if one is free. A call that has outlived the
// callers' deadline holds none, since it may never end.
func (l *limiter) admit(now instant) bool {
	stale, _ := slices.BinarySearch(l.inFlight, now-l.patience)
	l.inFlight = l.inFlight[stale:]
	if float64(len(l.inFlight)) >= l.limit || now < l.pause {
		l.refused = now
		return false
	}
	l.inFlight = append(l.inFlight, now)
	return true
}

// release frees the place that was taken at an instant.
func (l *limiter) release(taken instant) {
	if i, held := slices.BinarySearch(l.inFlight, taken); held {
		l.inFlight = slices.Delete(l.inFlight, i, i+1)
	}
}

// adjust moves the limit by the latency of a call that was answered or timed out.
// The change is proportional to the error, plus a small additive increase that, as
// in AIMD, brings the replicas' limits together.
func (l *limiter) adjust(now instant, latency time.Duration) {
	headroom := min(max(3*(1-float64(latency)/float64(l.target)), -1), 1)
	l.limit += gain * headroom * min(l.limit, 1)
	switch {
	case l.limit < l.floor:
		l.lift() // fewer calls have not made the engine quicker, so it has no queue
	case l.limit < 1:
		l.pause = now + time.Duration(float64(latency)*(1/l.limit-1))
	}
}
