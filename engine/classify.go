package engine

import (
	"context"
	"errors"
	"slices"
)

var (
	// ErrRateLimited is for adapters to wrap when the engine asks for fewer calls.
	ErrRateLimited = errors.New("rate limited")

	// ErrBlocked is for adapters to wrap when the engine denies access, as with
	// a ban or a CAPTCHA.
	ErrBlocked = errors.New("blocked")

	// ErrShed marks a running call that our own backpressure ended.
	ErrShed = errors.New("shed by backpressure")

	// ErrRefused marks a call that never reached the engine. It is not recorded.
	ErrRefused = errors.New("refused before dispatch")
)

// Classify returns the status of a call that returned err, looking through
// wrapped and joined errors. When several apply, the one that says most about
// the cause wins: shed, rate limited, blocked, timeout, then canceled.
//
// A timeout is any error with a Timeout method that reports true, which covers
// [context.DeadlineExceeded] and network timeouts.
func Classify(err error) Status {
	switch {
	case err == nil:
		return StatusOK
	case errors.Is(err, ErrShed), errors.Is(err, ErrRefused):
		return StatusShed
	case errors.Is(err, ErrRateLimited):
		return StatusRateLimited
	case errors.Is(err, ErrBlocked):
		return StatusBlocked
	case errors.Is(err, context.DeadlineExceeded), timedOut(err):
		return StatusTimeout
	case errors.Is(err, context.Canceled):
		return StatusCanceled
	default:
		return StatusError
	}
}

// timedOut searches the whole tree. errors.As would stop at the first Timeout
// method, and a *url.Error answers false for a timeout two levels below it.
func timedOut(err error) bool {
	if t, ok := err.(interface{ Timeout() bool }); ok && t.Timeout() {
		return true
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return slices.ContainsFunc(joined.Unwrap(), timedOut)
	}
	return err != nil && timedOut(errors.Unwrap(err))
}
