package webhook

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelsearch/otelsearch/internal/testkit/logtest"
)

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestPostSaysWhenToTryAgainAndNeverShowsTheURL(t *testing.T) {
	for name, answers := range map[string][]int{ // 0 is a broken connection
		"at once":    {204},
		"outage":     {0, 500, 0, 503, 0, 0, 0, 0, 200},
		"rate limit": {429, 200},
		"revoked":    {404, 404, 403, 302, 404},
	} {
		var log logtest.Log
		hook := New(" https://chat.test/hooks/secret\n", log.Logger())
		for i, code := range slices.Repeat(answers, 2) { // the second message starts afresh
			hook.client.Transport = transport(func(r *http.Request) (*http.Response, error) {
				if body, _ := io.ReadAll(r.Body); string(body) != `{"text":"a \"b\""}` || r.Header.Get("Content-Type") != "application/json" {
					t.Errorf("%s: got %s %s", name, r.Method, body)
				}
				if code == 0 {
					return nil, errors.New("connection refused")
				}
				header := http.Header{"Location": {"/login"}}
				if code == http.StatusTooManyRequests {
					header.Set("Retry-After", "30")
				}
				return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(strings.NewReader("no /hooks/secret"))}, nil
			})
			try := i % len(answers)
			middle := min(time.Second<<try, time.Minute)
			least, most := middle/2, min(middle*3/2, time.Minute)
			if try == len(answers)-1 {
				least, most = 0, 0
			} else if code == http.StatusTooManyRequests {
				least, most = 30*time.Second, 30*time.Second
			}
			if wait := hook.Post(t.Context(), `a "b"`); wait < least || wait > most {
				t.Errorf("%s: waits %v after try %d, want %v to %v", name, wait, try, least, most)
			}
		}
		if log.Count("secret") > 0 || (log.String() != "") != (len(answers) > 1) {
			t.Errorf("%s: logged %s", name, &log)
		}
	}
}

func TestCheckNamesTheFaultAndNotTheURL(t *testing.T) {
	for url, want := range map[string]string{
		" ":                         "empty",
		"hooks.test/secret":         "scheme",
		"ftp://hooks.test/secret":   "scheme",
		"https:///secret":           "no host",
		"https://hooks.test:secret": "malformed",
	} {
		if got := fmt.Sprint(Check(url)); !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("Check(%q) = %s, want %q", url, got, want)
		}
	}
}
