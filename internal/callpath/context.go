package callpath

import (
	"context"
	"errors"

	"github.com/otelsearch/otelsearch/engine"
)

// Refused reports whether a call under ctx that returned err never reached an engine.
func Refused(ctx context.Context, err error) bool {
	if !engine.IsRefusal(err) {
		return false
	}
	// net/http returns its context's cause, which may be the refusal of a sibling.
	cause := context.Cause(ctx)
	return !errors.Is(cause, engine.ErrRefused) || !errors.Is(err, cause)
}

// VerdictOfContext returns the verdict on a call that got no answer, if ctx has
// ended. The call's error is then not to be trusted: a client may return one of
// its own, or the context's cause, which may be a sibling engine's 429.
func VerdictOfContext(ctx context.Context) (v engine.Verdict, ended bool) {
	switch err := ctx.Err(); {
	case err == nil:
		return v, false
	case WasShed(ctx):
		return engine.Verdict{Status: engine.StatusShed}, true
	default:
		return engine.Judge(err), true
	}
}

// StatusErrors holds an error that [engine.Classify] reads as each status.
var StatusErrors = map[engine.Status]error{
	engine.StatusRateLimited: engine.ErrRateLimited,
	engine.StatusBlocked:     engine.ErrBlocked,
	engine.StatusTimeout:     context.DeadlineExceeded,
}

// A ShedError is what a call returns when the overload guard has cancelled it.
//
// The guard cancels a context with a cause that wraps engine.ErrShed. An errgroup
// then cancels the siblings' context with the error that the shed call returned,
// which wraps engine.ErrShed too. Those siblings were canceled and not shed, so
// the returned error has a type that the guard never uses as a cause.
type ShedError struct{ Cause error }

func (e *ShedError) Error() string { return e.Cause.Error() }
func (e *ShedError) Unwrap() error { return e.Cause }

// WasShed reports whether the overload guard itself ended ctx.
func WasShed(ctx context.Context) bool {
	cause := context.Cause(ctx)
	_, sibling := errors.AsType[*ShedError](cause)
	return !sibling && errors.Is(cause, engine.ErrShed)
}
