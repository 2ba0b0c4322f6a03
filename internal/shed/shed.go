// Package shed tells a call that backpressure ended from the siblings that its
// failure brought down.
//
// The guard cancels a task's context with a cause that wraps engine.ErrShed. An
// errgroup then cancels the siblings' context with the error that the shed call
// returned, which wraps engine.ErrShed too. Those siblings were canceled, not
// shed, so the returned error has a type of its own.
package shed

import (
	"context"
	"errors"

	"github.com/otelsearch/otelsearch/engine"
)

// A CallError is what a shed engine call returns. The guard never cancels a
// context with one.
type CallError struct{ Cause error }

func (e *CallError) Error() string { return e.Cause.Error() }
func (e *CallError) Unwrap() error { return e.Cause }

// Ended reports whether backpressure itself ended ctx.
func Ended(ctx context.Context) bool {
	cause := context.Cause(ctx)
	_, sibling := errors.AsType[*CallError](cause)
	return !sibling && errors.Is(cause, engine.ErrShed)
}
