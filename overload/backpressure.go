package overload

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/otelsearch/otelsearch/internal/units"
	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

// The reasons for which a task is cancelled.
const (
	cpuReason = iota
	heapReason
	elapsedReason
	numReasons
)

// reasons says how each reason is written: in stats and metrics, and in a message.
var reasons = [numReasons]struct {
	key, unit string
	perUnit   int64
	text      string
	format    func(int64) string
}{
	{"cpu_usage", "millis", int64(time.Millisecond), "cpu usage", nanoseconds},
	{"heap_usage", "bytes", 1, "heap usage", units.Bytes},
	{"elapsed_time", "millis", int64(time.Millisecond), "elapsed time", nanoseconds},
}

func nanoseconds(n int64) string { return units.Duration(time.Duration(n)) }

// costs has an amount for each reason.
type costs [numReasons]int64

func costsOf(t *task.Task, now time.Duration) costs {
	return costs{cpuReason: int64(t.CPU()), heapReason: t.Bytes(), elapsedReason: int64(now - t.Start)}
}

// A candidate is a task's costs at one moment, and the thresholds they exceed.
type candidate struct {
	task     *task.Task
	costs    costs
	cpuBound bool // it keeps running while the CPU is under duress

	over  [numReasons]float64 // each cost as a multiple of its threshold; zero if below
	score float64             // their sum
}

// assess weighs t's costs. A cost counts only if t is using a resource under duress,
// since otherwise cancelling t would relieve nothing.
func (m *monitor) assess(t *task.Task) candidate {
	c := candidate{task: t, costs: costsOf(t, m.sample.At)}
	c.cpuBound = m.short.cpu.Load() && c.costs[cpuReason] > 0 && m.accountant.CPUBound(t)
	memoryShort, large := m.short.memory.Load(), c.costs[heapReason] >= m.sample.Memory.Part(minBytesShare)
	counts := [numReasons]bool{cpuReason: c.cpuBound, heapReason: memoryShort, elapsedReason: c.cpuBound || memoryShort && large}
	for r, threshold := range m.classes[t.Kind].thresholds {
		if counts[r] && c.costs[r] >= threshold {
			c.over[r] = float64(c.costs[r]) / float64(threshold)
			c.score += c.over[r]
		}
	}
	return c
}

// cancelCostliest cancels the tasks that exceed a threshold, in descending
// score, as far as the token buckets allow.
func (m *monitor) cancelCostliest(s *Settings) {
	excess := m.sample.Memory.Excess(s.Duress.Memory)
	var candidates []candidate
	for _, t := range m.sample.Tasks {
		c := m.assess(t)
		if bytes := c.costs[heapReason]; bytes > 0 && stopping(t, s.Mode) {
			excess -= bytes // its memory is about to be freed anyway
		} else if c.score > 0 && !t.Exempt.Load() {
			candidates = append(candidates, c)
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })

	var spent [task.NumKinds]bool
	for _, c := range candidates {
		kind, forCPU := c.task.Kind, c.cpuBound && c.score > c.over[heapReason]
		if excess < 0 && !forCPU || spent[kind] || stopping(c.task, s.Mode) {
			continue
		}
		if m.classes[kind].takeToken(s.thresholds(kind).Burst) {
			excess -= c.costs[heapReason]
			m.cancel(&c, s.Mode)
		} else {
			spent[kind] = true
			m.classes[kind].limitReached++
			m.guard.metrics.limitReached(s.Mode, kind)
		}
	}
}

// cancel counts a cancellation, and carries it out if the mode says so.
func (m *monitor) cancel(c *candidate, mode Mode) {
	class := &m.classes[c.task.Kind]
	class.cancelled++
	var exceeded []string
	for r, reason := range reasons {
		if c.over[r] > 0 {
			class.cancelledFor[r]++
			exceeded = append(exceeded, admission.Exceeded(reason.text, reason.format(c.costs[r]), reason.format(class.thresholds[r])))
		}
	}
	// The metric has only the weightiest reason, so that its series add up.
	weightiest := slices.Index(c.over[:], slices.Max(c.over[:]))
	m.guard.metrics.cancelled(mode, c.task, reasons[weightiest].key)
	c.task.Cancel(&task.Cancellation{Cause: &cancelError{strings.Join(exceeded, ", ")}, Enforced: mode == Enforced})
}

// stopping reports whether t has been told to stop, or in MonitorOnly would have been.
func stopping(t *task.Task, mode Mode) bool {
	if mode == MonitorOnly && (t.Cancellation() != nil || t.Parent != nil && stopping(t.Parent, mode)) {
		return true
	}
	return t.Stopping()
}
