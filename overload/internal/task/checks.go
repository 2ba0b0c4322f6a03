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
	checkGap = 500 * time.Microsecond

	// shortSlice is how long a task that yields keeps the CPU at a time.
	shortSlice = 2 * time.Millisecond
)

// checks times a task's calls to its context's Err and Done. Code that can be
// cancelled makes such calls as it works, so closely spaced ones show that it is on
// a CPU, at no cost for all the tasks that only wait.
type checks struct {
	last   atomic.Int64 // on the Tracker's clock
	worked atomic.Int64 // the sum of the short gaps
	taken  int64        // how much of that TakeTimed has returned
}

// TimeChecks starts the timing of all tasks' checks, or stops it if yieldAfter is
// zero. A task that has worked for yieldAfter lets other goroutines run after
// each shortSlice, and not only after each of Go's time slices.
func (r *Tracker) TimeChecks(yieldAfter time.Duration) { r.yieldAfter.Store(int64(yieldAfter)) }

func (t *Task) noteCheck() {
	if t.tracker.yieldAfter.Load() != 0 {
		t.timeCheck()
	}
}

func (t *Task) timeCheck() {
	now := int64(t.tracker.Now())
	gap := now - t.checks.last.Swap(now)
	if gap <= 0 || gap > int64(checkGap) {
		return
	}
	worked := t.checks.worked.Add(gap)
	if worked%int64(shortSlice) < gap && worked >= t.tracker.yieldAfter.Load() {
		runtime.Gosched()
	}
}

// TakeTimed returns how long the task's checks show it to have worked since
// TakeTimed was last called. It is for one goroutine.
func (t *Task) TakeTimed() time.Duration {
	before := t.checks.taken
	t.checks.taken = t.checks.worked.Load()
	return time.Duration(t.checks.taken - before)
}
