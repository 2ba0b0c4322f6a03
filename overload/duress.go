package overload

import (
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/rolling"
)

const (
	// A busy CPU is under duress once the mean queue length reaches minQueueLength. An
	// occasional request behind one heavy search stays below it.
	minQueueLength = 0.3
	queueWindow    = 500 * time.Millisecond

	// tasksPerCore may share a core before they count as delaying each other.
	tasksPerCore = 2
)

// A shortage says which resources are under duress.
type shortage struct{ cpu, memory bool }

// duress decides from successive samples which resources are short.
type duress struct {
	busyStreak, memoryStreak int
	waiting                  float64 // the moving average of how many tasks wait for a CPU
	claimed                  int64   // the bytes that tasks had reported at the last sample
}

// update takes a sample, whether the CPU was busy in it, and how many admitted
// tasks were using the CPU. It returns which resources are under duress.
func (d *duress) update(s *Duress, now *sample, busy bool, running int) shortage {
	d.busyStreak = extend(d.busyStreak, busy)
	if busy {
		queued := float64(now.Arrived()) * float64(now.Wait) / float64(now.Span) // Little's law
		rivals := max(float64(running)-tasksPerCore*max(now.Cores, 1), 0)
		// The cap lets the mean forget a flood quickly.
		d.waiting = min(d.waiting+rolling.Weight(now.Span, queueWindow)*(queued+rivals-d.waiting), 2*minQueueLength)
	} else {
		d.waiting = 0
	}

	// Memory cannot wait for more samples if it would run out meanwhile.
	claimed := now.memory.Claimed
	d.memoryStreak = extend(d.memoryStreak, now.memory.Limit > 0 && now.excessMemory(s) >= 0)
	growth := claimed - d.claimed
	d.claimed = claimed
	urgent := d.memoryStreak > 0 && float64(growth)*float64(s.Samples+1) >= float64(now.memory.Room(claimed)-claimed)

	return shortage{
		cpu:    d.busyStreak >= s.Samples && d.waiting >= minQueueLength,
		memory: d.memoryStreak >= s.Samples || urgent,
	}
}

func extend(streak int, breached bool) int {
	if breached {
		return streak + 1
	}
	return 0
}
