package usage

import (
	"math"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// Smooth returns an exponentially weighted moving average (EWMA) with the time constant
// window, after it has taken in a value that held throughout the sample.
func (s *Sample) Smooth(average, value float64, window time.Duration) float64 {
	return average - math.Expm1(-s.Span.Seconds()/window.Seconds())*(value-average)
}

// meanTasks is how many recent tasks a Mean reflects. More would be steadier, and
// slower to follow a change of workload.
const meanTasks = 100

// A Mean is a moving average of an amount for each task.
type Mean struct {
	Value float64 // zero until a task has been settled

	sum, weight float64 // of the amounts and of the tasks, older ones counting for less
	pending     task.Sum
}

// Add notes some tasks, and an amount that they or later ones account for.
func (m *Mean) Add(s task.Sum) {
	m.pending.Amount += s.Amount
	m.pending.Tasks += s.Tasks
}

// Settle moves the added amounts into the average. They are winsorized at most for
// each task, so that a few outliers cannot make themselves usual.
func (m *Mean) Settle(most int64) {
	if n := float64(m.pending.Tasks); n > 0 {
		amount := min(float64(max(m.pending.Amount, 0)), n*float64(most))
		fade := math.Exp(-n / meanTasks)
		*m = Mean{sum: m.sum*fade + amount, weight: m.weight*fade + n}
		m.Value = m.sum / m.weight
	}
}

// Scale returns d times factor.
func Scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }
