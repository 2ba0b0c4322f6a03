package gate

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

const (
	// targetShare is the share of the callers' deadline that answers should take. It is
	// the same on every replica, or the one that allowed most would push the others out.
	targetShare = 0.55

	// gain is the most by which the limit falls in one round trip, as a share of itself.
	// It can rise twice as fast.
	gain = 0.2

	// relapse is how soon a second suspension for timeouts shows that there is a queue.
	relapse = 30 * time.Second

	// The limit is lifted once it has refused nothing for quiet, and at the latest
	// after lifetime. If the engine is still saturated, the breaker finds that again.
	quiet    = 10 * time.Second
	lifetime = 5 * time.Minute
)

// A diagnosis tells whether a suspension for timeouts is due to a queue or to a hang.
// Only a queue calls for a limit.
type diagnosis struct {
	patience time.Duration // the latency of the latest call that timed out
	ended    instant       // when the last such suspension did

	own, majority bool // this replica finds a queue, and so do most that share the suspension
}

// follow takes in the start or the end of b's suspension, and starts the limiter at the
// end of one that a queue caused. A queue delays the answers before it stops them, and
// a hang does not.
func (d *diagnosis) follow(b *breaker, l *limiter, now instant) {
	switch usual := &b.usual; {
	case b.cause.Status != engine.StatusTimeout:
		d.own, d.majority = false, false
	case b.state != closed:
		delayed := usual.last > d.patience/3 && (usual.last > usual.latency*5/4 || !usual.settled())
		d.own = delayed || now-d.ended < relapse
		d.majority, *l = d.own, limiter{}
	default:
		if d.ended = now; d.majority {
			*l = newLimiter(now, d.patience, usual.gap)
		}
	}
}

// vote takes in the peers' findings. One replica has few answers to go by, and if it
// set no limit it would fill the queue that the others keep short.
func (d *diagnosis) vote(p peers) {
	if p.count > 0 {
		d.majority = 2*(p.queued+int(oneIf(d.own))) > p.count
	}
}

// A limiter keeps the calls in flight to a saturated engine few enough to be answered
// in time. The zero value is off. It reads no clock, and is not safe for concurrent use.
type limiter struct {
	limit    float64 // the mean number of calls in flight, which may be below 1
	floor    float64
	patience time.Duration // the callers' deadline
	latency  time.Duration // a moving average

	busy    []instant // when each place that is taken comes free, in order
	since   instant
	refused instant // when it last refused a call
	helped  instant // when a lower limit last seemed able to shorten the latency
}

// newLimiter returns a limiter that is on. By Little's law, its first limit keeps up the
// pace at which the engine was answering.
func newLimiter(now instant, patience, gap time.Duration) limiter {
	l := limiter{patience: patience, since: now, refused: now, helped: now}
	l.limit = float64(l.target()) / float64(cmp.Or(gap, l.target(), 1))
	l.floor = l.limit / 8
	return l
}

func (l *limiter) target() time.Duration { return time.Duration(targetShare * float64(l.patience)) }

// on reports whether there is a limit, after lifting one that has had its time.
func (l *limiter) on(now instant) bool {
	if l.limit > 0 && (now-l.refused > quiet || now-l.since > lifetime) {
		*l = limiter{}
	}
	return l.limit > 0
}

// admit takes a place for a call, if one is free. The call holds it no longer than the
// callers' deadline, since it may never end.
func (l *limiter) admit(now instant) bool {
	free, _ := slices.BinarySearch(l.busy, now+1)
	if l.busy = l.busy[free:]; float64(len(l.busy)) >= l.limit {
		l.refused = now
		return false
	}
	l.hold(now + l.patience)
	return true
}

func (l *limiter) hold(until instant) {
	i, _ := slices.BinarySearch(l.busy, until)
	l.busy = slices.Insert(l.busy, i, until)
}

// release frees the place that was taken at an instant. Places are whole and the limit
// is not, so the place stays empty for long enough to make up the difference.
func (l *limiter) release(taken, now instant, latency time.Duration) {
	if i, held := slices.BinarySearch(l.busy, taken+l.patience); held {
		l.busy = slices.Delete(l.busy, i, i+1)
	}
	l.hold(now + time.Duration(float64(min(latency, l.patience))*(math.Ceil(l.limit)/l.limit-1)))
}

// adjust moves the limit by the latency of a call that was answered or timed out, in
// proportion to its distance from the target.
func (l *limiter) adjust(now instant, latency time.Duration) {
	headroom := min(max(3*(1-float64(latency)/float64(l.target())), -1), 2)
	// A small limit gets few answers to steer by, and would oscillate at the full gain.
	l.limit = max(l.limit+gain*headroom*min(l.limit/2, 1), l.floor)
	if l.latency += (latency - l.latency) / 8; l.latency <= l.target() || l.limit > 2*l.floor {
		l.helped = now
	} else if now-l.helped > 6*l.patience {
		*l = limiter{} // fewer calls have not made the engine quicker, so it has no queue
	}
}
