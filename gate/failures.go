package gate

import (
	"math"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

// An engine is suspended when its streak of failures is too long to be chance,
// given how often it fails in ordinary times.
const (
	// chance is how unlikely the streak must be. Each factor of 30 costs one more
	// call to an engine that is down.
	chance = 1e-9

	// The least shares of calls that are taken to fail, and to be denied. They
	// make for streaks of six and of three.
	leastFailing = 0.03
	leastDenied  = 0.001

	// mostFailing keeps an engine that nearly always fails from passing for normal.
	mostFailing = 0.7

	// The ordinary shares are of about the last memory calls, and start as if
	// presumed calls had succeeded.
	memory   = 1000
	presumed = 50
)

// failures is the evidence on whether an engine is down.
type failures struct {
	ordinary struct{ calls, failed, denied int }
	recent   streak // failures since the last answer, which are ordinary if another follows

	lastFailure, lastDenial engine.Verdict

	// Replicas add up their leading streaks, so that a fleet finds an outage in
	// not many more calls than one replica does.
	leading      streak  // from the oldest call of the backlog
	leadingSince instant // when that began
	reported     int     // leading.failed, as Valkey has it
}

func (f *failures) answered() {
	o := &f.ordinary
	o.calls += 1 + f.recent.failed
	o.failed += f.recent.failed
	o.denied += f.recent.denied
	f.recent = streak{}
	if o.calls > memory {
		o.calls, o.failed, o.denied = o.calls/2, o.failed/2, o.denied/2
	}
}

func (f *failures) failed(v engine.Verdict, how fate) {
	f.recent.failed++
	if how == denied {
		f.recent.denied++
		f.lastDenial = v
	} else {
		f.lastFailure = v
	}
}

// lead notes the leading streak.
func (f *failures) lead(s streak, now instant) {
	if f.leading.failed == 0 {
		f.leadingSince = now
	}
	f.leading = s
}

// settled reports whether the leading streak has lasted for d.
func (f *failures) settled(now instant, d time.Duration) bool {
	return f.leading.failed == 0 || now-f.leadingSince >= d
}

// tooLong reports whether s is beyond chance, as the sum of so many replicas' streaks.
func (f *failures) tooLong(s streak, replicas int) bool {
	o := f.ordinary
	share := func(count int, least float64) float64 {
		return min(max(float64(count)/float64(o.calls+presumed), least), mostFailing)
	}
	return beyondChance(s.failed, share(o.failed, leastFailing), replicas) ||
		beyondChance(s.denied, share(o.denied, leastDenied), replicas)
}

// typical returns the verdict that stands for a streak.
func (f *failures) typical(s streak) engine.Verdict {
	if 2*s.denied > s.failed {
		return f.lastDenial
	}
	return f.lastFailure
}

// beyondChance reports whether n streaks would hardly ever add up to as much as
// sum, if each call failed with probability p. Such a sum is negative binomial.
func beyondChance(sum int, p float64, n int) bool {
	k, r := float64(sum), float64(n)
	logChance := logGamma(k+r) - logGamma(k+1) - logGamma(r) + k*math.Log(p) + r*math.Log1p(-p)
	return k > r*p/(1-p) && logChance < math.Log(chance)
}

func logGamma(x float64) float64 {
	y, _ := math.Lgamma(x)
	return y
}
