package task

import (
	"context"
	"sync/atomic"
	"time"
)

type taskKey struct{}

// A taskContext acts as one from [context.WithCancelCause] that is cancelled when
// its task ends, unless the task streams. Deriving that context is the dearest part
// of a task, so it is put off until something asks for Done or cancels.
type taskContext struct {
	context.Context // the caller's, with the task's label
	task            *Task

	derived atomic.Pointer[cancelable]
	ended   atomic.Bool

	timed     atomic.Bool  // see Task.TimeChecks
	lastCheck atomic.Int64 // on the Tracker's clock
	between   atomic.Int64 // the sum of the short gaps between checks
}

type cancelable struct {
	context.Context
	cancel context.CancelCauseFunc
}

func (c *taskContext) derive() *cancelable {
	d := c.derived.Load()
	if d == nil {
		ctx, cancel := context.WithCancelCause(c.Context)
		if !c.derived.CompareAndSwap(nil, &cancelable{ctx, cancel}) {
			cancel(nil)
		}
		d = c.derived.Load()
	}
	if c.expired() {
		d.cancel(nil)
	}
	return d
}

// followCaller makes c end only when the caller's context does, which takes no
// memory there. It reports false if it is too late for that.
func (c *taskContext) followCaller() bool {
	return c.derived.Load() == nil && c.derived.CompareAndSwap(nil, &cancelable{c.Context, func(error) {}})
}

func (c *taskContext) expired() bool { return c.ended.Load() && !c.task.Streams }

// current returns the context that speaks for c.
func (c *taskContext) current() context.Context {
	if d := c.derived.Load(); d != nil {
		return d.Context
	}
	return c.Context
}

func (c *taskContext) Done() <-chan struct{} {
	if c.timed.Load() {
		c.timeCheck()
	}
	return c.derive().Done()
}

func (c *taskContext) Err() error {
	if c.timed.Load() {
		c.timeCheck()
	}
	if c.expired() {
		return c.derive().Err()
	}
	return c.current().Err()
}

func (c *taskContext) Value(key any) any {
	if key == (taskKey{}) {
		return c.task
	}
	return c.current().Value(key)
}

// checkGap is the longest time between two checks of a context that counts as
// work. A goroutine that blocks on a busy CPU is away for far longer. A larger gap
// would suit engines that check rarely, and take more waits for work.
const checkGap = 500 * time.Microsecond

func (c *taskContext) timeCheck() {
	now := int64(c.task.tracker.Now())
	if gap := now - c.lastCheck.Swap(now); gap > 0 && gap <= int64(checkGap) {
		c.between.Add(gap)
	}
}

// TimeChecks turns on or off the timing of the task's calls to its context's Err
// and Done. It returns how long the task has spent between closely spaced calls
// since TimeChecks was last called, which is time spent working.
func (t *Task) TimeChecks(on bool) time.Duration {
	c := &t.ctx
	if c.timed.Load() != on {
		c.timed.Store(on)
	}
	if c.between.Load() == 0 {
		return 0
	}
	return time.Duration(c.between.Swap(0))
}
