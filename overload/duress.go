package overload

import (
	"time"

	"github.com/otelsearch/otelsearch/overload/internal/rolling"
)

const (
	// A busy CPU is short once this much work, on average, is waiting for it.
	// One request in flight now and then, behind one heavy search, is less.
	crowd       = 0.3
	crowdWindow = 500 * time.Millisecond

	// tasksPerCore may share a core before they count as delaying each other.
	tasksPerCore = 2
)

// A shortage says which resources are under duress.
type shortage struct{ cpu, memory bool }

// duress decides from successive samples which resources are short.
type duress struct {
	busyStreak, memoryStreak int
	waiting                  float64 // the rolling mean of tasks that wait for a CPU
	claimed                  int64   // by tasks, at the last sample
}

// judge takes a sample, whether the CPU was busy in it, and how many admitted
// tasks were using the CPU.
func (d *duress) judge(s *Duress, now *sample, busy bool, running int) shortage {
	d.busyStreak = extend(d.busyStreak, busy)
	if busy {
		queued := float64(now.Arrived()) * float64(now.Wait) / float64(now.Span) // Little's law
		rivals := max(float64(running)-tasksPerCore*max(now.Cores, 1), 0)
		// The cap lets the mean forget a flood quickly.
		d.waiting = min(d.waiting+rolling.Weight(now.Span, crowdWindow)*(queued+rivals-d.waiting), 2*crowd)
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
		cpu:    d.busyStreak >= s.Samples && d.waiting >= crowd,
		memory: d.memoryStreak >= s.Samples || urgent,
	}
}

func extend(streak int, breached bool) int {
	if breached {
		return streak + 1
	}
	return 0
}
