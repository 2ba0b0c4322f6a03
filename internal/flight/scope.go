package flight

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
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
	caller    context.Context
	expired   atomic.Bool
	deadline  time.Time
	propagate func() // ends ctx with the scope's Err

	ctx      context.Context
	cancel   context.CancelCauseFunc
	outlives bool // ctx is still needed after the search
}

func newScope(caller context.Context, deadline time.Time) *scope {
	s := &scope{caller: caller, deadline: deadline}
	s.ctx, s.cancel = context.WithCancelCause(s)
	return s
}

// Package context is the only user of these five methods. It looks at Done once, as
// it derives ctx, and reads Err only inside the function given to AfterFunc.

func (s *scope) Deadline() (time.Time, bool) { return s.deadline, true }
func (s *scope) Done() <-chan struct{}       { return open }
func (s *scope) Err() error                  { return context.DeadlineExceeded }

// Value hides the caller's cause from ctx as it expires. Hiding it all the time would
// cost an allocation for each look-up.
func (s *scope) Value(key any) any {
	if s.expired.Load() {
		return context.WithoutCancel(s.caller).Value(key)
	}
	return s.caller.Value(key)
}

func (s *scope) AfterFunc(f func()) (stop func() bool) {
	s.propagate = f
	return func() bool { return false }
}

var open = make(chan struct{})

// expire ends ctx with [context.DeadlineExceeded].
func (s *scope) expire() {
	s.expired.Store(true)
	s.propagate()
}

// endWithCaller ends ctx as the caller's context ended.
func (s *scope) endWithCaller() {
	if errors.Is(s.caller.Err(), context.DeadlineExceeded) {
		s.expire()
	} else {
		s.cancel(context.Cause(s.caller))
	}
}

// endIfOver ends ctx if the caller's context has ended or the deadline has passed.
func (s *scope) endIfOver(now time.Time) (ended bool) {
	switch {
	case s.caller.Err() != nil:
		s.endWithCaller()
	case !now.Before(s.deadline):
		s.expire()
	default:
		return false
	}
	return true
}

// runOn leaves ctx to end at its deadline.
func (s *scope) runOn() {
	if !s.outlives {
		s.outlives = true
		time.AfterFunc(time.Until(s.deadline), s.expire)
	}
}

// whyEnded returns an error that wraps both the error and the cause of ctx.
func whyEnded(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}
