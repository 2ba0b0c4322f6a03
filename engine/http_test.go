package engine_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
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

// load reads cases that were invented after public bug reports. What they want is model-labelled.
func load[T any](t *testing.T, name string) (cases []T) {
	t.Helper()
	file, err := os.ReadFile("testdata/" + name)
	if err == nil {
		err = json.Unmarshal(file, &cases)
	}
	if err != nil || len(cases) == 0 {
		t.Fatalf("%d cases in %s: %v", len(cases), name, err)
	}
	return cases
}

func TestAnswersOfRealAPIs(t *testing.T) {
	for _, c := range load[struct {
		Name       string
		Status     int
		Headers    map[string]string
		WantStatus engine.Status `json:"want_status"`
		WantReason engine.Reason `json:"want_reason"`
		WantWait   float64       `json:"want_wait_seconds"`
	}](t, "http.json") {
		header := http.Header{}
		for name, value := range c.Headers {
			header.Set(name, value)
		}
		got := engine.Judge(check(c.Status, header))
		if got.Status != c.WantStatus || got.Reason != c.WantReason || got.RetryAfter.Seconds() != c.WantWait {
			t.Errorf("%s: got %+v, want %v, %q and %vs", c.Name, got, c.WantStatus, c.WantReason, c.WantWait)
		}
	}
}

func TestEachSpellingOfALimit(t *testing.T) {
	const date = "Date: Sat, 02 Jan 2027 12:00:00 GMT|" // 1798891200
	for answer, want := range map[string]string{
		"429|X-RateLimit-Reset: 30":                                                         "rate_limited  30s",
		"429|X-RateLimit-Reset: 1, 1200000":                                                 "rate_limited  1s",
		"429|X-Rate-Limit-Remaining: 0|X-Rate-Limit-Reset: 7":                               "rate_limited  7s",
		"429|X-RateLimit-Remaining: 0, 0|X-RateLimit-Reset: 1, 7200":                        "rate_limited quota 2h0m0s",
		"429|X-RateLimit-Remaining: 0.0|X-RateLimit-Reset: 3600":                            "rate_limited  1h0m0s",
		"429|X-RateLimit-Remaining: 4000|X-RateLimit-Reset: 90000":                          "rate_limited  0s",
		"429|X-RateLimit-Remaining: -1|X-RateLimit-Reset: 90000":                            "rate_limited  0s",
		"429|X-RateLimit-Remaining: 0|X-RateLimit-Reset: soon":                              "rate_limited  0s",
		"429|X-RateLimit-Remaining: 0|X-RateLimit-Reset-Ms: 250":                            "rate_limited  250ms",
		"429|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 60|Retry-After: 5":                 "rate_limited  5s",
		"429|X-RateLimit-Limit: 1, 0|X-RateLimit-Remaining: 0, 0|X-RateLimit-Reset: 1, 1e6": "rate_limited  1s",
		"429|X-RateLimit-Remaining: 9|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1, 40":    "rate_limited  40s",

		"429|" + date + "X-RateLimit-Reset: 1798891204500":                           "rate_limited  4.5s",
		"429|" + date + "X-RateLimit-Reset: 1798891100":                              "rate_limited  0s",
		"429|" + date + "X-RateLimit-Reset: 2027-01-02T12:00:09Z":                    "rate_limited  9s",
		"429|" + date + "X-RateLimit-Reset: Sat, 02 Jan 2027 12:00:08 GMT":           "rate_limited  8s",
		"429|" + date + "X-RateLimit-Reset: 1798891260|X-RateLimit-Reset-After: 1.5": "rate_limited  1.5s",

		"429|" + date + "X-RateLimit-Reset: 1798891204500000":                  "rate_limited  4.5s",
		"429|" + date + "X-RateLimit-Reset: 1798891204500000000":               "rate_limited  4.5s",
		"429|" + date + "X-RateLimit-Reset-Ms: 1798891204500":                  "rate_limited  4.5s",
		"429|" + date + "X-RateLimit-Reset: 2027-01-02T12:01Z":                 "rate_limited  1m0s",
		"429|" + date + "X-RateLimit-Reset: 2027-01-02T13:00:09.5+0100":        "rate_limited  9.5s",
		"429|" + date + "X-RateLimit-Reset: 2027-01-02 12:00:09 UTC":           "rate_limited  9s",
		"429|" + date + "Retry-After: Sat, 2 Jan 2027 12:00:08 UTC":            "rate_limited  8s",
		"429|" + date + "Retry-After: Sat, 02 Jan 2027 07:00:08 -0500":         "rate_limited  8s",
		"429|" + date + "Retry-After: Sat Jan 02 2027 13:00:08 GMT+0100 (CET)": "rate_limited  8s",

		"429|X-Rate-Limit-Retry-After-Seconds: 7":                                                                                   "rate_limited  7s",
		"429|X-RateLimit-Retry-After: 9|Retry-After: 3":                                                                             "rate_limited  3s",
		"503|X-Amz-Retry-After: 1500":                                                                                               "rate_limited  1.5s",
		"429|X-RateLimit-Remaining: 0|X-RateLimit-Reset-After-Ms: 4000":                                                             "rate_limited  4s",
		"429|X-RateLimit-Remaining: 0|X-RateLimit-Reset-Milliseconds: 4000":                                                         "rate_limited  4s",
		"429|X-RateLimit-Remaining: 80|X-RateLimit-Reset-In: 40000":                                                                 "rate_limited  0s",
		"429|X-Rate-Limit-Requests-Left: 0|X-Rate-Limit-Time-Reset-Ms: 9000":                                                        "rate_limited  9s",
		"429|X-RateLimit-Remaining-Second: 0|X-RateLimit-Reset-Second: 1|X-RateLimit-Remaining-Day: 9|X-RateLimit-Reset-Day: 40000": "rate_limited  1s",
		"429|X-RateLimit-Remaining-Requests: 5|X-RateLimit-Reset-Requests: 1s|" +
			"X-RateLimit-Remaining-Tokens: 0|X-RateLimit-Reset-Tokens: 6m0s": "rate_limited  6m0s",
		"429|X-RateLimit-Requests-Remaining: 0|X-RateLimit-Requests-Reset: 86400": "rate_limited quota 24h0m0s",

		"429|RateLimit-Limit: 10, 10;w=1, 500;w=3600|RateLimit-Remaining: 0|RateLimit-Reset: 3": "rate_limited  3s",
		"429|RateLimit: limit=5,remaining=0,reset=4":                                            "rate_limited  4s",
		`429|RateLimit: "default";r=0;t=6`:                                                      "rate_limited  6s",
		`429|RateLimit: "burst"; r=0; t=2, "day"; r=900; t=40000; pk=:dHJpYWw=:`:                "rate_limited  2s",
		`429|RateLimit: burst;r=4;t=2|RateLimit: day;r=0;t=40000`:                               "rate_limited quota 11h6m40s",
		`429|RateLimit: "default";a=0;w=6`:                                                      "rate_limited  6s",

		"429|Retry-After: 2|Retry-After-Ms: 1200": "rate_limited  1.2s",
		"429|Retry-After: 86400":                  "rate_limited quota 24h0m0s",
		"503|Retry-After: 86400":                  "rate_limited  24h0m0s",
		"503|Retry-After-Ms: 80":                  "rate_limited  80ms",

		`403|RateLimit: "default";r=0;t=6`:                   "rate_limited  6s",
		"403|X-RateLimit-Remaining: 0":                       "rate_limited  0s",
		"403|X-RateLimit-Remaining: 7|X-RateLimit-Reset: 30": "blocked  0s",
		"403|X-RateLimit-Reset: 30":                          "blocked  0s",
		"402|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1":  "rate_limited quota 0s",
		"401|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1":  "error auth 0s",
		"500|X-RateLimit-Remaining: 0|X-RateLimit-Reset: 1":  "error server 0s",

		"403|Cf-Mitigated: challenge":                "blocked captcha 0s",
		"503|Cf-Mitigated: challenge|Retry-After: 5": "blocked captcha 5s",
		"429|X-Vercel-Mitigated: challenge":          "blocked captcha 0s",
		"200|Server: cloudflare":                     "ok  0s",
	} {
		var code int
		lines, header := strings.Split(answer, "|"), http.Header{}
		_, _ = fmt.Sscan(lines[0], &code)
		for _, line := range lines[1:] {
			name, value, _ := strings.Cut(line, ": ")
			header.Add(name, value)
		}
		if v := engine.Judge(check(code, header)); fmt.Sprint(v.Status, v.Reason, v.RetryAfter) != want {
			t.Errorf("%s: got %+v, want %s", answer, v, want)
		}
	}
}

func TestSuccessDoesNotAllocate(t *testing.T) {
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"X-Ratelimit-Remaining": {"0"}}}
	if n := testing.AllocsPerRun(100, func() { _ = engine.CheckResponse(resp) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzWaitIsInRange(f *testing.F) {
	for _, seed := range []string{"1", "1e300", "Inf", "99999999999999999999", "Fri, 31 Dec 9999 00:00:00 GMT", `"a";r=0;t=1,`, "0, 0"} {
		f.Add(seed, "0, 0", "Mon, 01 Jan 0001 00:00:00 GMT")
	}
	f.Fuzz(func(t *testing.T, value, remaining, date string) {
		for _, name := range []string{"Retry-After", "Retry-After-Ms", "Ratelimit", "X-Ratelimit-Reset", "X-Ratelimit-Limit"} {
			header := http.Header{name: {value}, "X-Ratelimit-Remaining": {remaining}, "Date": {date}}
			err, _ := errors.AsType[*engine.HTTPError](check(429, header))
			if err.Status != engine.StatusRateLimited || err.RetryAfter < 0 || err.RetryAfter > 70*365*24*time.Hour {
				t.Errorf("%s: got %+v", name, *err)
			}
		}
	})
}

func ExampleCheckResponse() {
	resp := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"30"}}}

	err := engine.CheckResponse(resp)
	fmt.Println(engine.Classify(err), "-", err)
	// Output: rate_limited - HTTP 429 Too Many Requests (retry after 30s)
}
