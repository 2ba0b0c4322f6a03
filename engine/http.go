package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// An HTTPError is an HTTP answer that was not a success. It holds neither the
// URL nor the body, which often carry the query or an API key.
type HTTPError struct {
	StatusCode int
	Status     Status        // what [Classify] makes of it
	Reason     Reason        // why the call failed, if the answer shows it
	RetryAfter time.Duration // how long the server asked us to wait; zero if it did not
}

// CheckResponse returns nil for a 2xx answer, and otherwise an [*HTTPError]:
//
//	429, 402, and 503 with Retry-After   rate limited
//	403, 451                             blocked
//	408, 504                             timeout
//	anything else                        error
//
// It neither reads nor closes the body.
func CheckResponse(resp *http.Response) error {
	if resp == nil {
		return errors.New("engine: no HTTP response")
	}
	if resp.StatusCode/100 == 2 {
		return nil
	}
	wait, asked := retryAfter(resp.Header)
	err := &HTTPError{StatusCode: resp.StatusCode, Status: StatusError, RetryAfter: wait}
	switch resp.StatusCode {
	case http.StatusTooManyRequests, http.StatusPaymentRequired:
		err.Status = StatusRateLimited
	case http.StatusServiceUnavailable:
		if asked {
			err.Status = StatusRateLimited
		}
	case http.StatusForbidden, http.StatusUnavailableForLegalReasons:
		err.Status = StatusBlocked
	case http.StatusRequestTimeout, http.StatusGatewayTimeout:
		err.Status = StatusTimeout
	}
	return err
}

func (e *HTTPError) Error() string {
	msg := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.StatusCode, http.StatusText(e.StatusCode)))
	if e.RetryAfter > 0 {
		msg += fmt.Sprintf(" (retry after %v)", e.RetryAfter.Round(time.Millisecond))
	}
	return msg
}

// Is matches [ErrRateLimited] or [ErrBlocked], as Status says.
func (e *HTTPError) Is(target error) bool { return e.Status.matches(target) }

// Timeout reports whether the answer stands for a timeout.
func (e *HTTPError) Timeout() bool { return e.Status == StatusTimeout }

// retryAfter reads Retry-After as seconds or as a date.
func retryAfter(h http.Header) (wait time.Duration, ok bool) {
	value := strings.TrimSpace(h.Get("Retry-After"))
	// The standard has whole seconds, but some APIs send fractions.
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, math.MaxInt32) * float64(time.Second)), true
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	// The server's own clock, when it gives it, keeps skew out of the wait.
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0), true
}

func (e *HTTPError) verdict() Verdict {
	return Verdict{cmp.Or(e.Status, StatusError), e.Reason, e.StatusCode, e.RetryAfter}
}
