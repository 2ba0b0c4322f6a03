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

// A reason is a ground for cancellation.
type reason uint8

const (
	cpuReason reason = iota
	heapReason
	elapsedReason
	numReasons
)

// reasonNames has each reason's key in stats and metrics, and its name in a message.
var reasonNames = [numReasons]struct{ key, text string }{
	{"cpu_usage", "cpu usage"},
	{"heap_usage", "heap usage"},
	{"elapsed_time", "elapsed time"},
}

// A candidate is a task's costs at one moment, and the thresholds they exceed.
type candidate struct {
	task         *task.Task
	cpu, elapsed time.Duration
	bytes        int64
	cpuBound     bool // it keeps running while the CPU is under duress

	over  [numReasons]float64 // each cost as a multiple of its threshold; zero if below
	score float64             // their sum
}

// assess weighs t's costs. A cost counts only if t is using a resource under duress,
// since otherwise cancelling t would relieve nothing.
func (m *monitor) assess(t *task.Task, now *sample, short shortage, b bounds) candidate {
	c := candidate{task: t, cpu: t.CPU(), elapsed: now.At - t.Start, bytes: t.Bytes()}
	weigh := func(r reason, applies bool, cost, bound int64) {
		if applies && cost >= bound {
			c.over[r] = float64(cost) / float64(bound)
			c.score += c.over[r]
		}
	}
	c.cpuBound = short.cpu && c.cpu > 0 && m.costs.CPUBound(t)
	weigh(cpuReason, c.cpuBound, int64(c.cpu), int64(b.cpu))
	weigh(heapReason, short.memory, c.bytes, b.bytes)
	weigh(elapsedReason, c.cpuBound || short.memory && c.bytes >= now.minBytes(), int64(c.elapsed), int64(b.elapsed))
	return c
}

// cause lists the thresholds that c exceeds.
func (c *candidate) cause(b bounds) *cancelError {
	var found []string
	for r, text := range [numReasons][2]string{
		cpuReason:     {units.Duration(c.cpu), units.Duration(b.cpu)},
		heapReason:    {units.Bytes(c.bytes), units.Bytes(b.bytes)},
		elapsedReason: {units.Duration(c.elapsed), units.Duration(b.elapsed)},
	} {
		if c.over[r] > 0 {
			found = append(found, admission.Exceeded(reasonNames[r].text, text[0], text[1]))
		}
	}
	return &cancelError{strings.Join(found, ", ")}
}

// cancelCostliest cancels the tasks that exceed a threshold, in descending
// score, as far as the budgets allow.
func (m *monitor) cancelCostliest(s *Settings, now *sample, short shortage, applied [task.NumKinds]bounds) {
	excess := now.excessMemory(&s.Duress)
	var candidates []candidate
	for _, t := range now.Tasks {
		c := m.assess(t, now, short, applied[t.Kind])
		if c.bytes > 0 && stopping(t, s.Mode) {
			excess -= c.bytes // its memory is about to be freed anyway
		} else if c.score > 0 && !t.Exempt.Load() {
			candidates = append(candidates, c)
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })

	var spent [task.NumKinds]bool
	for _, c := range candidates {
		t := c.task
		forCPU := c.cpuBound && c.score > c.over[heapReason]
		if excess < 0 && !forCPU || spent[t.Kind] || stopping(t, s.Mode) {
			continue
		}
		if !m.budgets[t.Kind].take(s.thresholds(t.Kind)) {
			spent[t.Kind] = true
			m.guard.tally.limitReached(s.Mode, t.Kind)
			continue
		}
		excess -= c.bytes
		m.guard.tally.cancelled(s.Mode, &c)
		t.Cancel(&task.Cancellation{Cause: c.cause(applied[t.Kind]), Enforced: s.Mode == Enforced})
	}
}

// stopping reports whether t has been told to stop, or in MonitorOnly would have been.
func stopping(t *task.Task, mode Mode) bool {
	if mode == MonitorOnly && (t.Cancellation() != nil || t.Parent != nil && stopping(t.Parent, mode)) {
		return true
	}
	return t.Stopping()
}

// A budget limits cancellations with two token buckets: time refills one, and
// completed tasks the other. It keeps what was taken from each, so both start full.
type budget struct{ byRate, byRatio float64 }

func (b *budget) refill(t *Thresholds, span time.Duration, completed int) {
	b.byRate = max(b.byRate-t.Rate*span.Seconds(), 0)
	b.byRatio = max(b.byRatio-t.Ratio*float64(completed), 0)
}

func (b *budget) take(t *Thresholds) (granted bool) {
	for _, taken := range []*float64{&b.byRate, &b.byRatio} {
		if *taken+1 <= float64(t.Burst) {
			*taken++
			granted = true
		}
	}
	return granted
}
