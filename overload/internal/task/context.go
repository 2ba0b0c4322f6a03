package task

import (
	"context"
	"sync/atomic"
)

type taskKey struct{}

// A taskContext acts as one from [context.WithCancelCause] that is cancelled when
// its task ends, unless the task streams. Deriving that context is the most expensive part
// of a task, so it is put off until something asks for Done or cancels.
type taskContext struct {
	context.Context // the caller's, with the task's label
	task            *Task

	derived atomic.Pointer[cancelable]
	ended   atomic.Bool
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

// current returns the derived context if there is one, and else the caller's.
func (c *taskContext) current() context.Context {
	if d := c.derived.Load(); d != nil {
		return d.Context
	}
	return c.Context
}

func (c *taskContext) noteCheck() {
	if t := c.task; t.tracker.YieldAfter.Load() != 0 {
		t.Checks.note(t.tracker)
	}
}

func (c *taskContext) Done() <-chan struct{} {
	c.noteCheck()
	return c.derive().Done()
}

func (c *taskContext) Err() error {
	c.noteCheck()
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
