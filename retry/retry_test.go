package retry_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/retry"
)

const ms = time.Millisecond

// A script is an engine that fails with its errors in turn, and then succeeds.
// It answers with the number of the attempt.
type script[Q any] struct {
	errs  []error
	times []time.Time
}

func (s *script[Q]) Search(context.Context, Q) (int, error) {
	s.times = append(s.times, time.Now())
	if n := len(s.times); n <= len(s.errs) {
		return n, s.errs[n-1]
	}
	return len(s.times), nil
}

func failing(n int, err error) *script[string] {
	return &script[string]{errs: slices.Repeat([]error{err}, n)}
}

func tooMany(retryAfter time.Duration) error {
	return fmt.Errorf("engine: %w", &engine.HTTPError{StatusCode: 429, Status: engine.StatusRateLimited, RetryAfter: retryAfter})
}

var always = retry.WithRetryIf(func(error) bool { return true })

func TestWhatIsRetried(t *testing.T) {
	for name, tt := range map[string]struct {
		err      error
		opts     []retry.Option
		attempts int
	}{
		"a success":               {nil, nil, 1},
		"a rate limit":            {engine.ErrRateLimited, nil, 3},
		"a block":                 {engine.ErrBlocked, nil, 1},
		"a timeout":               {context.DeadlineExceeded, nil, 1},
		"an error":                {io.EOF, nil, 1},
		"an error, if asked":      {io.EOF, []retry.Option{always, retry.WithMaxAttempts(5)}, 5},
		"a refusal, if asked":     {engine.ErrRefused, []retry.Option{always}, 1},
		"a shed call, if asked":   {errors.Join(engine.ErrRateLimited, engine.ErrShed), []retry.Option{always}, 1},
		"a spent quota, if asked": {&engine.HTTPError{StatusCode: 402}, []retry.Option{always}, 1},
		"a limit, then a refusal": {errors.Join(engine.ErrRateLimited, engine.ErrRefused), nil, 3},
		"with retries off":        {engine.ErrRateLimited, []retry.Option{retry.WithMaxAttempts(0)}, 1},
		"with no budget":          {engine.ErrRateLimited, []retry.Option{retry.WithBudget(-1, -1)}, 1},
		"with empty options":      {engine.ErrRateLimited, []retry.Option{retry.WithRetryIf(nil), retry.WithBackoff(0, -1)}, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			got, err := retry.Wrap(failing(9, tt.err), tt.opts...).Search(t.Context(), "")
			if got != tt.attempts || err != tt.err { //nolint:errorlint // the very same
				t.Errorf("%s: %d attempts and %v, want %d", name, got, err, tt.attempts)
			}
		})
	}
}

func TestWaitsDoubleWithJitterUpToTheLongest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		firsts := make(map[time.Duration]bool)
		for range 50 {
			e := failing(5, engine.ErrRateLimited)
			if _, err := retry.Wrap(e, retry.WithMaxAttempts(6), retry.WithBackoff(100*ms, time.Second)).Search(t.Context(), ""); err != nil {
				t.Fatal(err)
			}
			for i, base := range []time.Duration{100 * ms, 200 * ms, 400 * ms, 800 * ms, time.Second} {
				if wait := e.times[i+1].Sub(e.times[i]); wait < base/2 || wait > min(base*3/2+1, time.Second) {
					t.Fatalf("wait %d was %v", i+1, wait)
				}
			}
			firsts[e.times[1].Sub(e.times[0])] = true
		}
		if len(firsts) < 40 {
			t.Errorf("only %d different waits in 50", len(firsts))
		}
	})
}

func TestClientsSpreadEvenAtTheLongestWait(t *testing.T) {
	for _, asked := range []time.Duration{0, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			waits := make(map[time.Duration]bool)
			for range 50 {
				e := failing(1, tooMany(asked))
				_, _ = retry.Wrap(e, retry.WithBackoff(time.Second, time.Second)).Search(t.Context(), "")
				waits[e.times[1].Sub(e.times[0])] = true
			}
			if len(waits) < 45 {
				t.Errorf("asked to wait %v: only %d different waits in 50", asked, len(waits))
			}
		})
	}
}

func TestOneASecondPlanWorksByDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var last time.Time
		brave := retry.Wrap(engine.Func(func(context.Context, string) (int, error) {
			if time.Since(last) < time.Second {
				return 0, engine.CheckResponse(&http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{
					"X-Ratelimit-Remaining": {"0, 2710"}, "X-Ratelimit-Reset": {"1, 1200000"},
				}})
			}
			last = time.Now()
			return 1, nil
		}))
		for range 10 {
			if _, err := brave.Search(t.Context(), ""); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestNilIsNamedAtConstruction(t *testing.T) {
	for want, construct := range map[string]func(){
		"retry: the engine is nil": func() { retry.Wrap[string, int](nil) },
		"retry: an option is nil":  func() { retry.Wrap(failing(0, nil), nil) },
	} {
		func() {
			defer func() {
				if got := recover(); got != want {
					t.Errorf("got %v, want %q", got, want)
				}
			}()
			construct()
		}()
	}
}

func TestRetryAfterAndTheDeadlineAreHonoured(t *testing.T) {
	for _, tt := range []struct {
		retryAfter, timeout time.Duration
		retried             bool
	}{
		{3 * time.Second, time.Hour, true},
		{10 * time.Second, time.Hour, true},
		{time.Minute, time.Hour, false},
		{3 * time.Second, 3 * time.Second, false},
		{0, 40 * ms, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), tt.timeout)
			defer cancel()
			start := time.Now()
			_, err := retry.Wrap(failing(1, tooMany(tt.retryAfter))).Search(ctx, "")
			took := time.Since(start)
			if tt.retried && (err != nil || took < tt.retryAfter || took > tt.retryAfter+151*ms) ||
				!tt.retried && (!errors.Is(err, engine.ErrRateLimited) || took > 0) {
				t.Errorf("%+v: got %v after %v", tt, err, took)
			}
		})
	}
}

func TestCancellingEndsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		start := time.Now()
		attempts, err := retry.Wrap(failing(1, tooMany(5*time.Second))).Search(ctx, "")
		if attempts != 1 || !errors.Is(err, context.Canceled) || !errors.Is(err, engine.ErrRateLimited) || time.Since(start) != time.Second {
			t.Errorf("%d attempts and %v after %v", attempts, err, time.Since(start))
		}
	})
}

func TestBudgetBoundsWhatRetriesAddToAnOverload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts atomic.Int64
		e := retry.Wrap(engine.Func(func(context.Context, string) (int, error) {
			attempts.Add(1)
			return 0, engine.ErrRateLimited
		}))
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				for range 100 {
					_, _ = e.Search(t.Context(), "")
				}
			})
		}
		wg.Wait()
		if retries := attempts.Load() - 1000; retries < 100 || retries > 110 {
			t.Errorf("1,000 searches made %d retries, want a tenth and at most the burst more", retries)
		}
	})
}

func attemptsWith[Q any](t *testing.T, query Q) (attempts int) {
	synctest.Test(t, func(t *testing.T) {
		var err error
		attempts, err = retry.Wrap(&script[Q]{errs: []error{engine.ErrRateLimited}}).Search(t.Context(), query)
		if attempts == 1 && (!errors.Is(err, engine.ErrRateLimited) || !strings.Contains(err.Error(), "io.Reader")) {
			t.Errorf("%T failed with %v, which does not say why", query, err)
		}
	})
	return attempts
}

func TestOneShotQueryIsNotSentAgain(t *testing.T) {
	type request struct {
		Body   io.Reader
		Parts  []any
		Next   *request
		buffer *bytes.Buffer
	}
	body := strings.NewReader("{}")
	cycle := &request{Parts: []any{[]byte("{}"), []float32{1}, map[string]any{"a": nil}}}
	cycle.Next = cycle
	for name, tt := range map[string]struct{ got, want int }{
		"a reader":               {attemptsWith[io.Reader](t, body), 1},
		"in a field":             {attemptsWith(t, &request{Body: body}), 1},
		"in an unexported field": {attemptsWith(t, request{buffer: new(bytes.Buffer)}), 1},
		"deep down":              {attemptsWith(t, request{Next: &request{Parts: []any{map[string]any{"a": body}}}}), 1},
		"a buffer by value":      {attemptsWith(t, &struct{ Body bytes.Buffer }{}), 1},
		"an unexported request":  {attemptsWith(t, struct{ r *http.Request }{&http.Request{Body: io.NopCloser(body)}}), 1},
		"a streamed request":     {attemptsWith(t, &http.Request{Body: io.NopCloser(body)}), 1},
		"a request with no body": {attemptsWith(t, &http.Request{Body: http.NoBody}), 2},
		"no reader, and a cycle": {attemptsWith(t, cycle), 2},
		"nil":                    {attemptsWith[any](t, nil), 2},
	} {
		if tt.got != tt.want {
			t.Errorf("%s: %d attempts, want %d", name, tt.got, tt.want)
		}
	}
}

func TestBodyIsOpenedOnlyForAnAttemptThatIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opened, gone := 0, errors.New("the file is gone")
		req := &http.Request{GetBody: func() (io.ReadCloser, error) { opened++; return nil, gone }}
		search := func(ctx context.Context, opts ...retry.Option) error {
			_, err := retry.Wrap(&script[*http.Request]{errs: []error{tooMany(time.Second)}}, opts...).Search(ctx, req)
			return err
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(ms, cancel)
		_, _ = search(ctx), search(t.Context(), retry.WithBudget(0, 0))
		if opened > 0 {
			t.Errorf("%d bodies were opened and never sent", opened)
		}
		if err := search(t.Context()); !errors.Is(err, gone) || !errors.Is(err, engine.ErrRateLimited) {
			t.Errorf("got %v, want both causes", err)
		}
	})
}

func TestHTTPRequestIsSentWithItsBodyEachTime(t *testing.T) {
	bodies := make(chan string, 3)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bodies <- string(body); len(bodies) < 3 {
			http.Error(w, "slow down", http.StatusTooManyRequests)
		}
	}))
	defer server.Close()
	var answers []*http.Response
	e := retry.Wrap(engine.Func(func(ctx context.Context, r *http.Request) (*http.Response, error) { //nolint:bodyclose // retry closes it
		resp, err := server.Client().Do(r.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		answers = append(answers, resp)
		return resp, engine.CheckResponse(resp)
	}), retry.WithBackoff(ms, ms))

	req, _ := http.NewRequest(http.MethodPost, server.URL, strings.NewReader("query"))
	resp, err := e.Search(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	for range 3 {
		if body := <-bodies; body != "query" {
			t.Errorf("an attempt sent %q", body)
		}
	}
	if _, err := io.ReadAll(answers[0].Body); err == nil {
		t.Error("a dropped answer was left open")
	}
}
