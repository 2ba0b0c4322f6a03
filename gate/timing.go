package gate

import (
	"math"
	"time"
)

const (
	// drift is how slowly an engine's usual latency follows a rise. A queue builds
	// up much faster, and so is not taken for the new normal.
	drift = 10 * time.Second

	// noise is a delay that a busy machine can cause by itself.
	noise = 50 * time.Millisecond

	// endless stands for the patience of callers who have no deadline.
	endless = time.Hour

	// leastCancel is the shortest wait that a caller may be thought to have tired
	// of. Callers cancel sooner for reasons of their own.
	leastCancel = 900 * time.Millisecond

	// lateFor is how long a fan-out must cut off every call before they count as
	// failures. It outlasts the trial in which a slow engine can show that it answers.
	lateFor = time.Second
)

// timing is how long an engine takes, and how long its callers wait.
type timing struct {
	usual                   time.Duration // of the quicker answers, which met no queue; zero before the first
	mean, spread            time.Duration // of recent answers, as TCP keeps them
	overdueShare            float64       // of answers, in ordinary times
	lastAnswer, lastOverdue instant
	firstLate               instant // when a fan-out first cut a call off, since the last answer; or zero

	// Of the latest answer that no later call had overtaken. A queue delays all
	// calls alike, so whatever others take beyond this latency is no queue's doing.
	frontLatency time.Duration
	frontLoad    float64

	allowed time.Duration // the median of what callers' deadlines allow
	cutoff  time.Duration // when callers without such a deadline give up, as an http.Client's Timeout does
}

// asked notes how long a caller's deadline allows.
func (t *timing) asked(allowed time.Duration) {
	switch allowed = min(max(allowed, time.Millisecond), endless); {
	case t.allowed == 0:
		t.allowed = allowed
	case allowed > t.allowed:
		t.allowed = min(allowed, t.allowed+t.allowed/8)
	default:
		t.allowed = max(allowed, t.allowed-t.allowed/8)
	}
}

// answered notes an answer's latency. One that met a known queue is not ordinary.
func (t *timing) answered(now instant, latency time.Duration, ordinary bool) {
	latency, t.firstLate = max(latency, 1), 0
	if t.usual == 0 {
		t.usual, t.mean, t.spread = latency, latency, latency/4
	}
	t.spread += ((latency - t.mean).Abs() - t.spread) / 8
	t.mean += (latency - t.mean) / 8
	if latency > t.cutoff {
		t.cutoff = 0
	}

	passed := min(max(now-t.lastAnswer, 0), drift/8)
	t.lastAnswer = max(t.lastAnswer, now)
	weight := 0.0
	if ordinary {
		weight = float64(passed) * (1 / float64(drift))
	}
	t.overdueShare -= weight * t.overdueShare
	if latency > t.overdue() {
		t.overdueShare += weight
		t.lastOverdue = max(t.lastOverdue, now)
	}
	if quick := max(latency, t.mean-t.spread); quick < t.usual {
		t.usual -= (t.usual - quick) / 8
	} else if latency > t.usual {
		t.usual += time.Duration(weight * float64(latency-t.usual))
	}
}

// perCall returns how long a queue takes for each of this replica's calls in it.
func (t *timing) perCall() time.Duration {
	if t.frontLoad == 0 {
		return t.patience()
	}
	return max(time.Duration(float64(t.frontLatency)/t.frontLoad), 1)
}

// capacity returns how many calls in flight keep the engine busy with no queue.
// By Little's law, that is throughput times latency.
func (t *timing) capacity() float64 { return max(float64(t.usual)/float64(t.perCall()), 1) }

// longWait reports whether a wait is far longer than the engine usually takes.
func (t *timing) longWait(wait time.Duration) bool {
	return t.usual > 0 && wait > max(4*t.usual, 2*noise)
}

// keepsMissing reports whether a call that a fan-out cut off had a fair chance, and
// is one of a long run.
func (t *timing) keepsMissing(sent instant, waited time.Duration) bool {
	return waited >= t.usual && t.firstLate > 0 && sent+waited-t.firstLate >= lateFor
}

// tooShort reports whether a deadline gave the engine no fair chance.
func (t *timing) tooShort(allowed time.Duration) bool {
	return allowed < t.usual+5*time.Millisecond || allowed < min(t.patience()*3/4, 2*t.mean+4*t.spread)
}

// patience returns how long callers wait.
func (t *timing) patience() time.Duration {
	if t.cutoff > 0 {
		return min(t.allowed, t.cutoff)
	}
	return t.allowed
}

// slack returns how long a call can spend in the engine's queue and still be in time.
func (t *timing) slack() time.Duration { return max(t.patience()-t.usual, 4*noise) }

// overdue returns the latency at which a queue begins to matter.
func (t *timing) overdue() time.Duration {
	if t.usual == 0 {
		return t.slack() / 2
	}
	return t.usual + t.slack()/6
}

// tooManyOverdue reports whether so many overdue calls in a row are unlikely to
// be chance. The bar is low, since a mistake only holds calls for a moment.
func (t *timing) tooManyOverdue(count int) bool {
	const least, chance = 3, 1e-4
	return count >= least && math.Pow(min(t.overdueShare, 0.9), float64(count)) < chance
}

// canWait returns how much of the time that a call has left it can spend in the
// gate, and still expect its answer.
func (t *timing) canWait(left time.Duration) time.Duration {
	need := t.mean + 4*t.spread + noise/2
	if t.usual == 0 {
		need = min(left/4, 250*time.Millisecond)
	}
	return max(left-need, left/4, 0)
}
