package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

var (
	// ErrRateLimited is for adapters to wrap when the engine asks for fewer calls.
	ErrRateLimited = errors.New("rate limited")

	// ErrBlocked is for adapters to wrap when the engine denies access, as with
	// a ban or a CAPTCHA.
	ErrBlocked = errors.New("blocked")

	// ErrShed marks a running call that our own backpressure ended.
	ErrShed = errors.New("shed by backpressure")

	// ErrRefused marks a call that never reached the engine. It is counted by its
	// [Cause], and not as a query.
	ErrRefused = errors.New("refused before dispatch")

	// ErrLate is what a fan-out or a chain reports of a call that it went on without.
	// The call itself runs on, and is counted as what it turns out to be.
	ErrLate = WithReason(fmt.Errorf("answer came too late: %w", context.DeadlineExceeded), ReasonLate)
)

// Classify returns the status of a call that returned err, as [Judge] finds it.
func Classify(err error) Status { return Judge(err).Status }

// Judge returns the verdict that err alone supports. It knows this package's
// errors, those of contexts, the network, TLS, JSON, XML and gRPC, and any with a
// StatusCode or HTTPStatusCode method. A timeout is any error with a Timeout
// method that reports true.
//
// It looks through wrapped and joined errors. When several statuses apply, the
// one that says most about the cause wins: shed, rate limited, blocked, timeout,
// then canceled. A refusal is [StatusShed], but gives way to a real failure that
// is joined with it.
func Judge(err error) Verdict {
	switch {
	case err == nil:
		return Verdict{}
	case IsRefusal(err):
		return Verdict{Status: StatusShed}
	}
	return judgeTree(err)
}

// judgeTree visits every error in the tree. errors.As would stop at the first
// of a type, which need not be the one that says most.
func judgeTree(err error) Verdict {
	v := judgeOne(err)
	switch wrapper := err.(type) { //nolint:errorlint // this walks the tree
	case *reasonError:
		return withReason(judgeTree(wrapper.err), wrapper.reason)
	case interface{ Unwrap() error }:
		if inner := wrapper.Unwrap(); inner != nil {
			v = stronger(judgeTree(inner), v)
		}
	case interface{ Unwrap() []error }:
		for _, part := range wrapper.Unwrap() {
			if part != nil && !IsRefusal(part) {
				v = stronger(v, judgeTree(part))
			}
		}
	}
	return v
}

// withReason lets an adapter's reason overrule what its error shows.
func withReason(v Verdict, reason Reason) Verdict {
	if v.Status == StatusCanceled || v.Status == StatusShed {
		return v // the engine did not fail
	}
	if v.Reason = reason; reason.Status() != StatusError {
		v.Status = reason.Status()
	}
	return v
}

// precedence ranks the statuses by how much each says about the cause.
var precedence = [256]uint8{
	StatusError: 1, StatusCanceled: 2, StatusTimeout: 3, StatusBlocked: 4, StatusRateLimited: 5, StatusShed: 6,
}

// stronger returns the verdict that says more, or else v, completed by the other.
func stronger(v, w Verdict) Verdict {
	if precedence[w.Status] > precedence[v.Status] {
		return w.Or(v)
	}
	return v.Or(w)
}

// judgeOne reads err, and not what it wraps.
func judgeOne(err error) Verdict {
	if httpErr := asHTTPError(err); httpErr != nil {
		return httpErr.verdict()
	}
	v := judgeKind(err)
	if code := statusCodeOf(err); code >= http.StatusBadRequest && code < 600 {
		return stronger((&HTTPError{StatusCode: code}).verdict(), v)
	}
	return stronger(judgeGRPC(err), v)
}

// judgeKind reads what err says that it is, and its type.
func judgeKind(err error) Verdict {
	timeout, ok := err.(interface{ Timeout() bool })
	switch {
	case is(err, ErrShed):
		return Verdict{Status: StatusShed}
	case is(err, ErrRateLimited):
		return Verdict{Status: StatusRateLimited}
	case is(err, ErrBlocked):
		return Verdict{Status: StatusBlocked}
	case ok && timeout.Timeout(), is(err, context.DeadlineExceeded):
		return Verdict{Status: StatusTimeout, Reason: timeoutReason(err)}
	case is(err, context.Canceled):
		return Verdict{Status: StatusCanceled}
	}
	return Verdict{Status: StatusError, Reason: errorReason(err)}
}

// is is errors.Is without the unwrapping.
func is(err, target error) bool {
	matcher, ok := err.(interface{ Is(error) bool })
	return err == target || ok && matcher.Is(target) //nolint:errorlint // the caller unwraps
}

// asHTTPError is errors.As without the unwrapping.
func asHTTPError(err error) *HTTPError {
	if converter, ok := err.(interface{ As(any) bool }); ok {
		if found := new(*HTTPError); converter.As(found) {
			return *found
		}
	}
	httpErr, _ := err.(*HTTPError) //nolint:errorlint // the caller unwraps
	return httpErr
}

// statusCodeOf returns the HTTP status code that a client's own error gives by a
// method, as those of the AWS SDK do, or 0.
func statusCodeOf(err error) int {
	switch err := err.(type) { //nolint:errorlint // the caller unwraps
	case interface{ HTTPStatusCode() int }:
		return err.HTTPStatusCode()
	case interface{ StatusCode() int }:
		return err.StatusCode()
	}
	return 0
}

// matches reports whether target is the error that stands for s.
func (s Status) matches(target error) bool {
	return s == StatusRateLimited && target == ErrRateLimited || s == StatusBlocked && target == ErrBlocked //nolint:errorlint // for Is methods
}
