package overload

import (
	"context"
	"sync/atomic"
)

type taskKey struct{}

// A taskContext acts as one from [context.WithCancelCause] that is cancelled when
// its task ends. Deriving one is the dearest part of a task, so that is put off
// until something asks for Done or cancels.
type taskContext struct {
	context.Context // the caller's, with the task's label
	task            *task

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
	if c.ended.Load() {
		d.cancel(nil)
	}
	return d
}

// current returns the context that speaks for c.
func (c *taskContext) current() context.Context {
	if d := c.derived.Load(); d != nil {
		return d.Context
	}
	return c.Context
}

func (c *taskContext) Done() <-chan struct{} { return c.derive().Done() }

func (c *taskContext) Err() error {
	if c.ended.Load() {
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

func (c *taskContext) cancel(cause error) { c.derive().cancel(cause) }

func (c *taskContext) end() {
	c.ended.Store(true)
	if d := c.derived.Load(); d != nil {
		d.cancel(nil)
	}
}
