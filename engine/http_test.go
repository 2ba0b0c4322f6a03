package engine_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
)

func check(code int, header http.Header) error {
	return engine.CheckResponse(&http.Response{
		StatusCode: code, Header: header, Request: httptest.NewRequest(http.MethodGet, "/search?key=hunter2", nil),
	})
}

func TestCheckResponse(t *testing.T) {
	for want, codes := range map[engine.Status][]int{
		engine.StatusOK:          {200, 204, 299},
		engine.StatusRateLimited: {402, 429},
		engine.StatusBlocked:     {403, 451},
		engine.StatusTimeout:     {408, 504},
		engine.StatusError:       {101, 302, 400, 401, 404, 500, 503, 599},
	} {
		for _, code := range codes {
			err := check(code, nil)
			if got := engine.Classify(err); got != want || strings.Contains(fmt.Sprintf("%v %#v", err, err), "hunter2") {
				t.Errorf("%d is %v (%v), want %v", code, got, err, want)
			}
		}
	}
	if engine.CheckResponse(nil) == nil {
		t.Error("a nil response passed")
	}
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // its clock starts at the year 2000
		for _, c := range []struct {
			value, date string
			want        time.Duration
			status      engine.Status
		}{
			{"120", "", 2 * time.Minute, engine.StatusRateLimited},
			{" 1.5 ", "", 1500 * time.Millisecond, engine.StatusRateLimited},
			{"0", "", 0, engine.StatusRateLimited},
			{"Sat, 01 Jan 2000 00:00:30 GMT", "", 30 * time.Second, engine.StatusRateLimited},
			{"Sat, 01 Jan 2000 05:00:30 GMT", "Sat, 01 Jan 2000 05:00:20 GMT", 10 * time.Second, engine.StatusRateLimited},
			{"Fri, 31 Dec 1999 00:00:00 GMT", "", 0, engine.StatusRateLimited},
			{"-1", "", 0, engine.StatusError},
			{"NaN", "", 0, engine.StatusError},
			{"soon", "", 0, engine.StatusError},
		} {
			err, _ := errors.AsType[*engine.HTTPError](check(503, http.Header{"Retry-After": {c.value}, "Date": {c.date}}))
			if err.RetryAfter != c.want || engine.Classify(err) != c.status {
				t.Errorf("Retry-After %q: got %v, %v; want %v, %v", c.value, err.RetryAfter, engine.Classify(err), c.want, c.status)
			}
		}
	})
}

func FuzzRetryAfterIsNeverNegative(f *testing.F) {
	for _, seed := range []string{"1", "1e300", "Inf", "99999999999999999999", "Fri, 31 Dec 9999 00:00:00 GMT"} {
		f.Add(seed, "Mon, 01 Jan 0001 00:00:00 GMT")
	}
	f.Fuzz(func(t *testing.T, value, date string) {
		if err, _ := errors.AsType[*engine.HTTPError](check(429, http.Header{"Retry-After": {value}, "Date": {date}})); err.RetryAfter < 0 {
			t.Errorf("got %v", err.RetryAfter)
		}
	})
}

func ExampleCheckResponse() {
	resp := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"30"}}}

	err := engine.CheckResponse(resp)
	fmt.Println(engine.Classify(err), "-", err)
	// Output: rate_limited - HTTP 429 Too Many Requests (retry after 30s)
}
