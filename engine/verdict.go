package engine

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrLate is the cause with which a fan-out ends the context of a call that it
// no longer waits for. Such a call is a timeout, with [ReasonLate].
var ErrLate = fmt.Errorf("answer came too late: %w", context.DeadlineExceeded)

// A Verdict is the one decision on how a call ended. Stats, retries, the gate
// and the fan-out all act on it.
type Verdict struct {
	Status     Status
	Reason     Reason
	HTTPStatus int           // zero if there was no HTTP answer
	RetryAfter time.Duration // how long the engine asked us to wait; zero if it did not
}

// Judge returns the verdict that err alone supports.
func Judge(err error) Verdict {
	v := Verdict{Status: Classify(err)}
	if httpErr, ok := errors.AsType[*HTTPError](err); ok {
		v.HTTPStatus, v.RetryAfter = httpErr.StatusCode, httpErr.RetryAfter
	}
	if errors.Is(err, ErrLate) {
		v.Reason = ReasonLate
	}
	return v
}

// A Permit is a gate's leave for one call to go ahead.
type Permit interface {
	// Done reports how the call ended. It must be called exactly once.
	Done(verdict Verdict, latency time.Duration)
}
