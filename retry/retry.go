// Package retry repeats a search that an engine turned away with a rate limit.
//
// It waits with exponential backoff and jitter, honours Retry-After and the
// caller's deadline, and has a budget, so that it cannot feed an overload.
package retry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/otelsearch/otelsearch/engine"
)

// An Option configures [Wrap].
type Option func(*policy)

type policy struct {
	attempts    int
	first, most time.Duration
	retryIf     func(error) bool
	budget      budget
}

// WithMaxAttempts sets how often one search may be sent, the first time
// included. The default is 3; 1 or less turns retries off.
func WithMaxAttempts(n int) Option {
	return func(p *policy) { p.attempts = n }
}

// WithBackoff sets the first wait, which doubles with each retry and varies by
// half either way, and the longest. A search that is told to wait for longer
// fails at once. The defaults are 100ms and 10s; a value that is not positive
// keeps its default.
func WithBackoff(first, longest time.Duration) Option {
	return func(p *policy) {
		if first > 0 {
			p.first = first
		}
		if longest > 0 {
			p.most = longest
		}
	}
}

// WithBudget sets how many retries each search earns, and how many can be saved
// up, which is also how many there are at the start. The defaults are 0.1 and
// 10, so that retries add at most a tenth to a lasting overload. A negative value
// counts as zero.
func WithBudget(perSearch float64, burst int) Option {
	return func(p *policy) { p.budget.set(perSearch, burst) }
}

// WithRetryIf sets which errors are retried. The default is those that
// [engine.Classify] calls rate limited. Whatever retryIf says, a call that the
// local guard refused or shed is not retried.
func WithRetryIf(retryIf func(error) bool) Option {
	return func(p *policy) {
		if retryIf != nil {
			p.retryIf = retryIf
		}
	}
}

// Wrap returns an engine that retries next. When it gives up, it returns what
// the last attempt did. Call it once for each engine, since the budget belongs to
// what it returns, and put it outermost, so that each attempt counts as a query.
//
// Every attempt must send the same query. So a query that holds an [io.Reader],
// which the first attempt used up, is not retried; an [*http.Request] is, if it
// has GetBody.
func Wrap[Q, R any](next engine.Engine[Q, R], opts ...Option) engine.Engine[Q, R] {
	r := &retrier[Q, R]{next: next, policy: policy{
		attempts: 3, first: 100 * time.Millisecond, most: 10 * time.Second, retryIf: rateLimited,
	}}
	r.budget.set(0.1, 10)
	for _, opt := range opts {
		opt(&r.policy)
	}
	return r
}

func rateLimited(err error) bool { return engine.Classify(err) == engine.StatusRateLimited }

type retrier[Q, R any] struct {
	next engine.Engine[Q, R]
	policy
}

func (r *retrier[Q, R]) Search(ctx context.Context, query Q) (R, error) {
	r.budget.earn()
	waits := backoff.ExponentialBackOff{
		InitialInterval: min(r.first, r.most), MaxInterval: r.most, Multiplier: 2, RandomizationFactor: 0.5,
	}
	for attempt := 1; ; attempt++ {
		result, err := r.next.Search(ctx, query)
		if err == nil || attempt >= r.attempts || !r.retryable(ctx, err) {
			return result, err
		}
		wait, ok := r.wait(ctx, err, waits.NextBackOff())
		if !ok {
			return result, err
		}
		if oneShot(query) {
			return result, notRetried(err, errOneShot)
		}
		if !r.budget.spend() {
			return result, err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return result, fmt.Errorf("%w while waiting to retry: %w", ctx.Err(), err)
		}
		var lost error
		if query, lost = rewind(query); lost != nil {
			return result, notRetried(err, lost)
		}
		// The caller will never see this answer, and so cannot close it.
		if resp, ok := any(result).(*http.Response); ok && resp != nil && resp.Body != nil {
			resp.Body.Close()
		}
	}
}

func notRetried(err, why error) error { return fmt.Errorf("%w (not retried: %w)", err, why) }

func (p *policy) retryable(ctx context.Context, err error) bool {
	return ctx.Err() == nil && engine.Classify(err) != engine.StatusShed && p.retryIf(err)
}

// wait returns how long to wait after err, or false if that is too long.
func (p *policy) wait(ctx context.Context, err error, jittered time.Duration) (time.Duration, bool) {
	var asked time.Duration
	if httpErr, ok := errors.AsType[*engine.HTTPError](err); ok {
		asked = max(httpErr.RetryAfter, 0)
	}
	if asked > p.most {
		return 0, false
	}
	// Adding the backoff keeps clients that were told the same time from returning together.
	wait := asked + min(jittered, p.most-asked)
	deadline, limited := ctx.Deadline()
	return wait, !limited || wait < time.Until(deadline)
}
