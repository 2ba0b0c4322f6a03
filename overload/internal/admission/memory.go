package admission

import (
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/internal/units"
	"github.com/otelsearch/otelsearch/overload/internal/task"
	"github.com/otelsearch/otelsearch/overload/internal/usage"
)

const (
	// Running tasks are piling up once they exceed their usual number by more than pileSlack.
	pileSlack = 4

	// A pile-up is over when it has neither grown nor caused a refusal for pileQuiet. A
	// longer time would catch slower pile-ups, but blame them for more unrelated memory.
	pileQuiet = 2 * time.Second

	// Refusals that have gone on for maxRefusing without freeing memory are not helping.
	maxRefusing = 30 * time.Second
)

// Memory refuses a route's arrivals while its running tasks use too much of the
// memory that the rest of the process leaves them; see [usage.Memory].
//
// A task uses the bytes that it reports with AddBytes. Many report nothing, so while
// tasks pile up, all growth of the process since the pile-up began is put down to
// them. Growth at any other time is not theirs, and no refusal would free it.
//
// Admit is safe for concurrent use, beside one goroutine that calls Adjust.
type Memory struct {
	refusal atomic.Pointer[Refusal]

	// The last time without a pile-up.
	baseline int64 // the memory that no task had reported, garbage included
	usual    int   // the number of running tasks

	piling       bool
	highest      int           // the most running tasks since then
	lastActive   time.Duration // the clock when highest last rose, or work was refused
	lastAdmitted time.Duration // the clock when work was last admitted
}

// Admit returns why an arrival should be refused, or nil.
func (m *Memory) Admit() *Refusal { return m.refusal.Load() }

// Adjust sets whether to refuse from now on. limit is the share of their room that tasks may fill.
func (m *Memory) Adjust(s *usage.Sample, route task.Route, limit float64) {
	now, u := s.At, &s.Memory
	var running int
	var claimed int64 // by tasks that have not been told to stop
	for _, t := range s.Tasks {
		if t.Route == route && t.Parent == nil {
			running++
		}
		if t.Route == route && t.Bytes() > 0 && !t.Stopping() {
			claimed += t.Bytes()
		}
	}

	if running > m.highest {
		m.highest, m.lastActive = running, now
	}
	unreported := u.Gross - u.Claimed
	m.baseline = min(m.baseline, unreported)
	over := now-m.lastActive >= pileQuiet || now-m.lastAdmitted >= maxRefusing
	if over || running < m.usual {
		m.usual, m.highest = running, running
	}
	// The sample that first shows a pile-up sets the baseline too, since its memory
	// may have been allocated before the pile-up began.
	piling := running > m.usual+pileSlack
	if !piling || !m.piling {
		m.baseline = unreported
	}
	m.piling = piling

	used := min(claimed, u.Claimed) + max(u.Used-u.Claimed-m.baseline, 0)
	if fills := u.Fills(used); fills >= limit {
		m.lastActive = now
		m.refusal.Store(&Refusal{MemoryUsage, units.Percent(fills), units.Percent(limit)})
	} else {
		m.lastAdmitted = now
		m.refusal.Store(nil)
	}
}
