package overload

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelsearch/otelsearch/internal/units"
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
	task         *task
	cpu, elapsed time.Duration
	bytes        int64

	over  [numReasons]float64 // each cost as a multiple of its threshold; zero if below
	score float64             // their sum
}

func assess(t *task, now time.Duration, short shortage, b bounds) candidate {
	c := candidate{task: t, cpu: t.cpuTime(), elapsed: now - t.start, bytes: t.heldBytes()}
	weigh := func(r reason, applies bool, cost, bound int64) {
		if applies && cost >= bound {
			c.over[r] = float64(cost) / float64(bound)
			c.score += c.over[r]
		}
	}
	weigh(cpuReason, short.cpu, int64(c.cpu), int64(b.cpu))
	weigh(heapReason, short.memory, c.bytes, b.bytes)
	weigh(elapsedReason, true, int64(c.elapsed), int64(b.elapsed))
	return c
}

func (c *candidate) breaches(b bounds) []breach {
	var found []breach
	for r, text := range [numReasons][2]string{
		cpuReason:     {units.Duration(c.cpu), units.Duration(b.cpu)},
		heapReason:    {units.Bytes(c.bytes), units.Bytes(b.bytes)},
		elapsedReason: {units.Duration(c.elapsed), units.Duration(b.elapsed)},
	} {
		if c.over[r] > 0 {
			found = append(found, breach{reasonNames[r].text, text[0], text[1]})
		}
	}
	return found
}

// cancelCostliest cancels the tasks that exceed a threshold, in descending
// score, as far as the budgets allow.
func (m *monitor) cancelCostliest(s *Settings, now *sample, short shortage, applied [numKinds]bounds) {
	// Memory that is already on its way back need not be freed again.
	excess := now.excessMemory(s)
	var candidates []candidate
	for _, t := range now.tasks {
		if t.stopping(s.Mode) {
			excess -= t.heldBytes()
		} else if c := assess(t, now.at, short, applied[t.kind]); c.score > 0 && !t.exempt.Load() {
			candidates = append(candidates, c)
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })

	var spent [numKinds]bool
	for _, c := range candidates {
		t := c.task
		needless := excess < 0 && c.score == c.over[heapReason]
		if needless || spent[t.kind] || t.stopping(s.Mode) {
			continue
		}
		if !m.budgets[t.kind].take(s.thresholds(t.kind)) {
			spent[t.kind] = true
			m.guard.tally.limitReached(s.Mode, t.kind)
			continue
		}
		excess -= c.bytes
		m.cancel(s.Mode, &c, applied[t.kind])
	}
}

func (m *monitor) cancel(mode Mode, c *candidate, b bounds) {
	cause := &cancellation{breaches: c.breaches(b), enforced: mode == Enforced}
	m.guard.tally.cancelled(mode, c)
	c.task.verdict.Store(cause)
	if cause.enforced {
		c.task.ctx.cancel(cause)
	}
}

// stopping reports whether t has been told to stop, or in MonitorOnly would have been.
func (t *task) stopping(mode Mode) bool {
	if mode == MonitorOnly && (t.verdict.Load() != nil || t.parent != nil && t.parent.stopping(mode)) {
		return true
	}
	return t.ctx.ended.Load() || t.ctx.Err() != nil
}

// A budget limits cancellations with two buckets, of which time refills one and
// completions the other. It keeps what was taken from each, so both start full.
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
