package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// An HTTPError is an HTTP answer that was not a success. It holds neither the
// URL nor the body, which often carry the query or an API key.
type HTTPError struct {
	StatusCode int
	Status     Status        // what [Judge] makes of it; if not set, the code decides
	RetryAfter time.Duration // how long the server asked us to wait; zero if it did not
	Reason     Reason        // why the call failed; if not set, the code decides
}

// quotaWait is the wait past which a rate limit is taken for a spent quota. It
// is just long enough to leave hourly limits on the side of rates.
const quotaWait = time.Hour

// CheckResponse returns nil for a 2xx answer, and otherwise an [*HTTPError]:
//
//	429, and 403 or 503 with a wait or a spent limit   rate limited
//	402, 432, 433, and a limit over an hour away       rate limited, quota
//	a challenge from AWS WAF, Cloudflare or Vercel     blocked, captcha (even if 2xx)
//	403, 451                                           blocked
//	408, 504                                           timeout
//	401, 407                                           error, auth
//	any other 4xx                                      error, bad request
//	any other 5xx                                      error, server
//
// The wait comes from Retry-After, its forms in milliseconds, or the reset of a
// spent limit in the X-RateLimit and IETF RateLimit fields.
//
// Some providers name a spent quota only in the body. So CheckResponse reads the
// JSON body of a 400, 401, 403 or 429 whose declared length is at most 4 KB. The
// body can still be read in full afterwards, and the caller still closes it.
func CheckResponse(resp *http.Response) error {
	if resp == nil {
		return errors.New("engine: no HTTP response")
	}
	code, challenged := resp.StatusCode, isChallenge(resp.Header)
	if code/100 == 2 && !challenged {
		return nil
	}
	v, now := judgeCode(code), serverTime(resp.Header)
	wait, asked := retryAfter(resp.Header, now)
	reset, spent := limitReset(resp.Header, now)

	if !challenged && namesSpentQuota(resp) {
		v = Verdict{Status: StatusRateLimited, Reason: ReasonQuota}
	}
	switch {
	case challenged:
		v = Verdict{Status: StatusBlocked, Reason: ReasonCaptcha}
	case v.Reason == ReasonQuota:
		// A limit on the rate may be spent too, but its reset will not help.
		if wait == 0 && reset > quotaWait {
			wait = reset
		}
	case code == http.StatusTooManyRequests,
		(code == http.StatusForbidden || code == http.StatusServiceUnavailable) && (asked || spent):
		v, wait = Verdict{Status: StatusRateLimited}, cmp.Or(wait, reset)
		// A 503 with a long wait is maintenance.
		if wait > quotaWait && (spent || code != http.StatusServiceUnavailable) {
			v.Reason = ReasonQuota
		}
	}
	return &HTTPError{StatusCode: code, Status: v.Status, Reason: v.Reason, RetryAfter: wait}
}

// judgeCode returns what the status code of a failure says by itself.
func judgeCode(code int) Verdict {
	switch code {
	case http.StatusTooManyRequests:
		return Verdict{Status: StatusRateLimited}
	case http.StatusPaymentRequired, 432, 433: // Tavily's codes for a plan's limit and a spending cap
		return Verdict{Status: StatusRateLimited, Reason: ReasonQuota}
	case http.StatusForbidden, http.StatusUnavailableForLegalReasons:
		return Verdict{Status: StatusBlocked}
	case http.StatusRequestTimeout, http.StatusGatewayTimeout:
		return Verdict{Status: StatusTimeout}
	case http.StatusUnauthorized, http.StatusProxyAuthRequired:
		return Verdict{Status: StatusError, Reason: ReasonAuth}
	}
	switch code / 100 {
	case 4:
		return Verdict{Status: StatusError, Reason: ReasonBadRequest}
	case 5:
		return Verdict{Status: StatusError, Reason: ReasonServer}
	}
	return Verdict{Status: StatusError}
}

// isChallenge reports whether a firewall answered in the engine's place, and
// wants proof of a browser or a human.
func isChallenge(h http.Header) bool {
	for _, name := range [...]string{"X-Amzn-Waf-Action", "Cf-Mitigated", "X-Vercel-Mitigated"} {
		if action := strings.TrimSpace(h.Get(name)); strings.EqualFold(action, "challenge") || strings.EqualFold(action, "captcha") {
			return true
		}
	}
	return false
}

func (e *HTTPError) Error() string {
	msg := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.StatusCode, http.StatusText(e.StatusCode)))
	if e.Reason == ReasonQuota || e.Reason == ReasonCaptcha { // which the code need not show
		msg += " (" + e.Reason.String() + ")"
	}
	if e.RetryAfter > 0 {
		msg += fmt.Sprintf(" (retry after %v)", e.RetryAfter.Round(time.Millisecond))
	}
	return msg
}

// Is matches [ErrRateLimited] or [ErrBlocked], as the status says.
func (e *HTTPError) Is(target error) bool { return e.verdict().Status.matches(target) }

// Timeout reports whether the answer stands for a timeout.
func (e *HTTPError) Timeout() bool { return e.verdict().Status == StatusTimeout }

func (e *HTTPError) verdict() Verdict {
	v := Verdict{Status: e.Status, Reason: e.Reason, HTTPStatus: e.StatusCode, RetryAfter: max(e.RetryAfter, 0)}
	return v.Or(judgeCode(e.StatusCode))
}
