package admission

import (
	"sync/atomic"
	"time"

	"github.com/otelsearch/otelsearch/internal/units"
	"github.com/otelsearch/otelsearch/overload/internal/memory"
)

const (
	// pileSlack more tasks than before are chance, and not yet a pile-up.
	pileSlack = 4

	// A pile-up is over when it has neither grown nor been refused for pileQuiet. A
	// longer time would catch slower ones, and blame them for more that is not theirs.
	pileQuiet = 2 * time.Second

	// Unbroken refusals that have freed nothing after patience are not helping.
	patience = 30 * time.Second
)

// Memory refuses a route's arrivals while its running tasks fill their room.
//
// Tasks hold what they claim. Many claim nothing, so while they pile up, they are
// also taken to hold whatever the process has gained since that began. Memory that
// grows or stands at any other time is not theirs, and no refusal would free it.
//
// Admit is safe for concurrent use, beside one goroutine that calls Adjust.
type Memory struct {
	refusal atomic.Pointer[Refusal]

	// When there was last no pile-up:
	baseline int64 // the unclaimed memory, garbage included
	usual    int   // the running tasks

	piling   bool
	highest  int           // the most running tasks since then
	stirred  time.Duration // the clock when that rose, or work was refused
	admitted time.Duration // the clock when work was last not refused
}

// A Load is what one route has running.
type Load struct {
	Tasks   int
	Claimed int64 // by those that have not been told to stop
}

// Admit returns why an arrival should be refused, or nil.
func (m *Memory) Admit() *Refusal { return m.refusal.Load() }

// Adjust sets whether to refuse from now on. Limit is the share of their room that tasks may fill.
func (m *Memory) Adjust(now time.Duration, u memory.Usage, load Load, limit float64) {
	if load.Tasks > m.highest {
		m.highest, m.stirred = load.Tasks, now
	}
	gross := u.Gross - u.Claimed
	m.baseline = min(m.baseline, gross)
	over := now-m.stirred >= pileQuiet || now-m.admitted >= patience
	if over || load.Tasks < m.usual {
		m.usual, m.highest = load.Tasks, load.Tasks
	}
	// What was there when a pile-up was first seen may well have come before it.
	piling := load.Tasks > m.usual+pileSlack
	if !piling || !m.piling {
		m.baseline = gross
	}
	m.piling = piling

	held := min(load.Claimed, u.Claimed) + max(u.Used-u.Claimed-m.baseline, 0)
	if fills := u.Fills(held); fills >= limit {
		m.stirred = now
		m.refusal.Store(&Refusal{MemoryUsage, units.Percent(fills), units.Percent(limit)})
	} else {
		m.admitted = now
		m.refusal.Store(nil)
	}
}
