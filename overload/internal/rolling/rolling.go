// Package rolling has the moving averages that the guard's parts share.
package rolling

import (
	"math"
	"time"
)

// Weight returns the weight of a reading that covers span, in an exponentially
// weighted moving average whose time constant is window.
func Weight(span, window time.Duration) float64 {
	return -math.Expm1(-span.Seconds() / window.Seconds())
}

// meanTasks is how many recent tasks a Mean reflects. More would be steadier, and
// slower to follow a change of workload.
const meanTasks = 100

// A Mean is a moving average of an amount for each task. The zero value is empty.
type Mean struct {
	sum, count float64

	pending      float64
	pendingTasks int
}

// Add notes n tasks, and an amount that they or later ones account for.
func (m *Mean) Add(amount float64, n int) {
	m.pending += amount
	m.pendingTasks += n
}

// Settle moves the added amounts into the average. They are winsorized at most for
// each task, so that a few outliers cannot make themselves usual.
func (m *Mean) Settle(most float64) {
	if m.pendingTasks == 0 {
		return
	}
	n := float64(m.pendingTasks)
	fade := math.Exp(-n / meanTasks)
	*m = Mean{sum: m.sum*fade + min(max(m.pending, 0), n*most), count: m.count*fade + n}
}

// Known reports whether any task has been settled.
func (m *Mean) Known() bool { return m.count > 0 }

// Value returns the average, or zero if it is not known.
func (m *Mean) Value() float64 {
	if !m.Known() {
		return 0
	}
	return m.sum / m.count
}

// Scale returns d times factor.
func Scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
