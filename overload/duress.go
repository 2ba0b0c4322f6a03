package overload

import (
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/usage"
)

const (
	// A busy CPU is under duress once the mean queue length reaches minQueueLength. An
	// occasional request behind one heavy search stays below it.
	minQueueLength = 0.3
	queueWindow    = 500 * time.Millisecond

	// tasksPerCore may share a core before they count as delaying each other.
	tasksPerCore = 2
)

// A shortage decides from successive samples which resources are under duress.
type shortage struct {
	cpu, memory atomic.Bool // the result, which metrics read at any time

	busyStreak, memoryStreak int
	waiting                  float64 // the moving average of how many tasks wait for a CPU
	claimed                  int64   // the bytes that tasks had reported at the last sample
}

// update takes a sample, whether the CPU was busy in it, and how many admitted tasks were using the CPU.
func (s *shortage) update(now *usage.Sample, d *Duress, busy bool, active int) {
	if busy {
		s.busyStreak++
		queued := float64(now.Admitted+now.Refused) * float64(now.Wait) / float64(now.Span) // Little's law
		rivals := max(float64(active)-tasksPerCore*max(now.Cores, 1), 0)
		// The cap lets the mean forget a flood quickly.
		s.waiting = min(now.Smooth(s.waiting, queued+rivals, queueWindow), 2*minQueueLength)
	} else {
		s.busyStreak, s.waiting = 0, 0
	}
	s.cpu.Store(s.busyStreak >= d.Samples && s.waiting >= minQueueLength)

	if now.Memory.Limit > 0 && now.Memory.Excess(d.Memory) >= 0 {
		s.memoryStreak++
	} else {
		s.memoryStreak = 0
	}
	// Memory cannot wait for more samples if it would run out meanwhile.
	claimed := now.Memory.Claimed
	urgent := float64(claimed-s.claimed)*float64(d.Samples+1) >= float64(now.Memory.Room(claimed)-claimed)
	s.claimed = claimed
	s.memory.Store(s.memoryStreak >= d.Samples || s.memoryStreak > 0 && urgent)
}

// clear ends any duress, for a Guard that no longer watches.
func (s *shortage) clear() {
	s.cpu.Store(false)
	s.memory.Store(false)
}
