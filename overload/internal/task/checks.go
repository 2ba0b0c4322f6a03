package task

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// checkGap is the longest time between two checks of a context that counts as
	// work. A goroutine that blocks on a busy CPU is away for far longer. A larger gap
	// would suit engines that check rarely, and take more waits for work.
	checkGap = int64(500 * time.Microsecond)

	// shortSlice is how long a task that yields keeps the CPU at a time.
	shortSlice = int64(2 * time.Millisecond)
)

// Checks times a task's calls to its context's Err and Done. Code that can be
// cancelled makes such calls as it works, so closely spaced ones show that it is on
// a CPU, at no cost for all the tasks that only wait.
type Checks struct {
	last   atomic.Int64 // on the Tracker's clock
	worked atomic.Int64 // the sum of the short gaps
	taken  int64        // how much of that Take has returned
}

func (c *Checks) note(r *Tracker) {
	now := int64(r.Now())
	gap := now - c.last.Swap(now)
	if gap <= 0 || gap > checkGap {
		return
	}
	if worked := c.worked.Add(gap); worked%shortSlice < gap && worked >= r.YieldAfter.Load() {
		runtime.Gosched()
	}
}

// Take returns how long the task has worked since the last call. It is for one goroutine.
func (c *Checks) Take() time.Duration {
	before := c.taken
	c.taken = c.worked.Load()
	return time.Duration(c.taken - before)
}
