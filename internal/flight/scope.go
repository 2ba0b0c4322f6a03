package flight

import (
	"context"
	"errors"
	"runtime"
	"time"
)

// A scope is the context of calls that share a deadline. It has the caller's values
// but not the caller's cancellation, since a server cancels a request's context as
// soon as the handler returns.
//
// [context.WithDeadline] would not do: its timer cannot be stopped without ending
// the context, which a winner that streams still needs. So ctx is derived from the
// scope itself, which ends only when expire is called.
type scope struct {
	context.Context // the caller's, without cancellation
	deadline        time.Time
	propagate       func() // ends ctx with the scope's Err

	ctx    context.Context
	cancel context.CancelCauseFunc
	runsOn bool // a timer will expire it
}

func newScope(values context.Context, deadline time.Time) *scope {
	s := &scope{Context: values, deadline: deadline}
	s.ctx, s.cancel = context.WithCancelCause(s)
	return s
}

// Package context is the only user of these four methods. It looks at Done once, as
// it derives ctx, and reads Err only inside the function given to AfterFunc.

func (s *scope) Deadline() (time.Time, bool) { return s.deadline, true }
func (s *scope) Done() <-chan struct{}       { return open }
func (s *scope) Err() error                  { return context.DeadlineExceeded }

func (s *scope) AfterFunc(f func()) (stop func() bool) {
	s.propagate = f
	return func() bool { return false }
}

var open = make(chan struct{})

// expire ends ctx with [context.DeadlineExceeded].
func (s *scope) expire() { s.propagate() }

// endWith ends ctx as the caller's context ended.
func (s *scope) endWith(caller context.Context) {
	if errors.Is(caller.Err(), context.DeadlineExceeded) {
		s.expire()
	} else {
		s.cancel(context.Cause(caller))
	}
}

// runOn leaves ctx to end at its deadline.
func (s *scope) runOn() {
	if !s.runsOn {
		s.runsOn = true
		time.AfterFunc(time.Until(s.deadline), s.expire)
	}
}

// A lease is the context that an engine is given if its answer may stream. The
// stream is over, at the latest, when nothing refers to the lease.
type lease struct{ context.Context }

// follow leaves ctx to end with the caller's context, as in a direct call. That may
// live as long as the process, so the link is removed once the lease is garbage.
func (s *scope) follow(caller context.Context, l *lease) {
	if caller.Done() != nil {
		stop := context.AfterFunc(caller, func() { s.endWith(caller) })
		runtime.AddCleanup(l, func(stop func() bool) { stop() }, stop)
	}
}
