package webhook

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestPostIsTriedAgainAndNeverShowsTheURL(t *testing.T) {
	for name, c := range map[string]struct {
		answers []int // 0 is a broken connection
		want    string
	}{
		"at once":    {[]int{204}, "[0s]"},
		"outage":     {[]int{0, 500, 0, 503, 0, 0, 0, 0, 200}, "[0s 1s 3s 7s 15s 31s 1m3s 2m3s 3m3s]"},
		"rate limit": {[]int{429, 200}, "[0s 30s]"},
		"revoked":    {[]int{404, 404, 403, 302, 404}, "[0s 1s 3s 7s 15s]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			hook, err := New(" https://chat.test/hooks/secret\n")
			if err != nil {
				t.Fatal(err)
			}
			var tries []time.Duration
			began := time.Now()
			hook.client.Transport = transport(func(r *http.Request) (*http.Response, error) {
				if body, _ := io.ReadAll(r.Body); string(body) != `{"text":"a \"b\""}` || r.Header.Get("Content-Type") != "application/json" {
					t.Errorf("%s: got %s %s", name, r.Method, body)
				}
				code := c.answers[len(tries)]
				tries = append(tries, time.Since(began))
				if code == 0 {
					return nil, errors.New("connection refused")
				}
				header := http.Header{"Location": {"/login"}}
				if code == http.StatusTooManyRequests {
					header.Set("Retry-After", "30")
				}
				return &http.Response{StatusCode: code, Header: header, Body: io.NopCloser(strings.NewReader("no /hooks/secret"))}, nil
			})
			var log strings.Builder
			hook.Post(t.Context(), `a "b"`, slog.New(slog.NewTextHandler(&log, nil)))
			if fmt.Sprint(tries) != c.want || strings.Contains(log.String(), "secret") || (log.Len() > 0) != (len(tries) > 1) {
				t.Errorf("%s: tried at %v, want %s; logged %s", name, tries, c.want, &log)
			}
		})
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
