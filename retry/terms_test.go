package retry_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/retry"
)

// waited returns how long a search took, if each attempt failed with what fail returns.
func waited(t *testing.T, terms callpath.Terms, fail func() error, opts ...retry.Option) time.Duration {
	start := time.Now()
	failing := engine.Func(func(context.Context, string) (int, error) { return 0, fail() })
	if _, _, err := callpath.Search(new(callpath.Ticket).Issue(t.Context(), terms), retry.Wrap(failing, opts...), ""); err == nil {
		t.Error("the search did not fail")
	}
	return time.Since(start)
}

func TestAWaitKeepsToTheCallsTerms(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limited := func() error { return &engine.HTTPError{StatusCode: 429, RetryAfter: time.Second} }
		if took := waited(t, callpath.Terms{WaitUntil: time.Now().Add(time.Second)}, limited); took != 0 {
			t.Errorf("a search that could not wait took %v", took)
		}
		giveUp := make(chan struct{})
		time.AfterFunc(time.Millisecond, func() { close(giveUp) })
		if took := waited(t, callpath.Terms{GiveUp: giveUp}, limited); took != time.Millisecond {
			t.Errorf("a search that was given up took %v", took)
		}
	})
}

func TestOnlyANamedWaitOfTheGateIsWaitedOutAndNotForEver(t *testing.T) {
	for name, c := range map[string]struct {
		refusal engine.RefusedError
		opts    []retry.Option
		waits   bool
	}{
		"a named wait":   {engine.RefusedError{Asked: true}, nil, true},
		"a rest":         {engine.RefusedError{}, nil, false},
		"a spent quota":  {engine.RefusedError{Asked: true, Reason: engine.ReasonQuota}, nil, false},
		"no retries":     {engine.RefusedError{Asked: true}, []retry.Option{retry.WithMaxAttempts(1)}, false},
		"no rate limits": {engine.RefusedError{Asked: true}, []retry.Option{retry.WithRetryIf(func(error) bool { return false })}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			took := waited(t, callpath.Terms{}, func() error {
				c.refusal.Cause, c.refusal.Until = engine.CauseSuspended, time.Now().Add(time.Second)
				return &c.refusal
			}, c.opts...)
			if took > 0 != c.waits || took > 11*time.Second {
				t.Errorf("%s: the search took %v", name, took)
			}
		})
	}
}
