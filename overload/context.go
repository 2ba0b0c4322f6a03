package overload

import (
	"context"
	"sync/atomic"
)

type taskKey struct{}

// A taskContext acts as one from [context.WithCancelCause] that is cancelled when
// its task ends, unless it is lasting. Deriving one is the dearest part of a task,
// so that is put off until something asks for Done or cancels.
type taskContext struct {
	context.Context // the caller's, with the task's label
	task            *task

	derived atomic.Pointer[cancelable]
	ended   atomic.Bool
	lasting bool // the task's result may go on using it
}

type cancelable struct {
	context.Context
	cancel  context.CancelCauseFunc
	watched <-chan struct{} // stands in for Done; see watchedDone
}

func (c *taskContext) derive() *cancelable {
	d := c.derived.Load()
	if d == nil {
		ctx, cancel := context.WithCancelCause(c.Context)
		d = &cancelable{Context: ctx, cancel: cancel}
		if c.lasting && !c.task.endsSoon() && c.Context.Done() != nil {
			d.watched = watchedDone(ctx, cancel)
		}
		if !c.derived.CompareAndSwap(nil, d) {
			cancel(nil)
		}
		d = c.derived.Load()
	}
	if c.expired() {
		d.cancel(nil)
	}
	return d
}

func (c *taskContext) expired() bool { return !c.lasting && c.ended.Load() }

// current returns the context that speaks for c.
func (c *taskContext) current() context.Context {
	if d := c.derived.Load(); d != nil {
		return d.Context
	}
	return c.Context
}

func (c *taskContext) Done() <-chan struct{} {
	d := c.derive()
	if d.watched != nil && d.Err() == nil { // it closes a moment after Err is set
		return d.watched
	}
	return d.Done()
}

// AfterFunc spares package context a goroutine for each child of a watched context.
func (c *taskContext) AfterFunc(f func()) (stop func() bool) {
	return context.AfterFunc(c.derive().Context, f)
}

func (c *taskContext) Err() error {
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

func (c *taskContext) cancel(cause error) { c.derive().cancel(cause) }

func (c *taskContext) end() {
	c.ended.Store(true)
	if d := c.derived.Load(); d != nil && !c.lasting {
		d.cancel(nil)
	}
}
