// Package retry repeats a search that an engine turned away with a rate limit.
//
// It waits with exponential backoff and jitter, honours Retry-After and the
// caller's deadline, and has a budget, so that it cannot feed an overload. It
// acts on the verdict of otelsearch.Wrap, and without that on the error.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/budget"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/resend"
)

// An Option configures [Wrap].
type Option func(*policy)

type policy struct {
	attempts    int
	first, most time.Duration
	retryIf     func(error) bool // nil for rate limits
	budget      budget.Budget
}

// WithMaxAttempts sets how often one search may be sent, the first time
// included. The default is 3; 1 or less turns retries off.
func WithMaxAttempts(n int) Option {
	return func(p *policy) { p.attempts = n }
}

// WithBackoff sets the first wait, which doubles with each retry and varies by
// half either way, and the longest. It is added to any wait that the engine asks
// for, and a search that is asked to wait for over the longest fails at once.
// The defaults are 100ms and 10s; a value that is not positive keeps its default.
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
	return func(p *policy) { p.budget.Set(perSearch, burst) }
}

// WithRetryIf sets which errors are retried. The default, which nil keeps, is
// rate limits. Whatever retryIf says, a spent quota is not retried, nor is a
// call that the guard or the gate refused or shed.
//
// retryIf is given the engine's error. Where otelsearch.Wrap found a rate limit,
// a block or a timeout that this error does not show, it is also given one that
// does, so it can rely on [engine.Classify].
func WithRetryIf(retryIf func(error) bool) Option {
	return func(p *policy) { p.retryIf = retryIf }
}

// Wrap returns an engine that retries next. When it gives up, it returns what
// the last attempt did. Call it once for each engine, since the budget belongs to
// what it returns, and put it outermost, so that each attempt counts as a query.
// It panics if next or an option is nil.
//
// Every attempt must send the same query. So a query that holds an [io.Reader],
// which the first attempt used up, is not retried; an [*http.Request] is, if it
// has GetBody.
func Wrap[Q, R any](next engine.Engine[Q, R], opts ...Option) engine.Engine[Q, R] {
	if arg.IsNil(next) {
		panic("retry: the engine is nil")
	}
	r := &retrier[Q, R]{next: next, policy: policy{attempts: 3, first: 100 * time.Millisecond, most: 10 * time.Second}}
	r.budget.Set(0.1, 10)
	if err := arg.Apply(&r.policy, opts); err != nil {
		panic("retry: " + err.Error())
	}
	return r
}

type retrier[Q, R any] struct {
	next engine.Engine[Q, R]
	policy
}

func (r *retrier[Q, R]) Search(ctx context.Context, query Q) (R, error) {
	terms, _ := callpath.Inherited(ctx)
	result, _, err := r.SearchWithTerms(ctx, query, terms)
	return result, err
}

// Record implements [callpath.Engine].
func (r *retrier[Q, R]) Record() *record.Record { return callpath.RecordOf(r.next) }

// SearchWithTerms implements [callpath.Engine]. The report is the last attempt's.
func (r *retrier[Q, R]) SearchWithTerms(ctx context.Context, query Q, terms callpath.Terms) (R, callpath.Report, error) {
	r.budget.Earn()
	for attempt := 1; ; attempt++ {
		result, report, err := callpath.Search(ctx, r.next, query, terms)
		v := report.Verdict
		if v.Status == engine.StatusOK && err == nil || attempt >= r.attempts || !r.retryable(ctx, v, err) {
			return result, report, err
		}
		wait, ok := r.wait(ctx, attempt, v.RetryAfter)
		if !ok {
			return result, report, err
		}
		if resend.OneShot(query) {
			return result, report, notRetried(err, resend.ErrOneShot)
		}
		if !r.budget.Spend() {
			return result, report, err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return result, report, interrupted(err, ctx.Err())
		}
		var lost error
		if query, lost = resend.Rewind(query); lost != nil {
			return result, report, notRetried(err, lost)
		}
		// The caller will never see this answer, and so cannot close it.
		if resp, ok := any(result).(*http.Response); ok && resp != nil && resp.Body != nil {
			resp.Body.Close()
		}
	}
}

// notRetried and interrupted add to an attempt's error. An attempt whose failure
// came inside its answer has none, and gets none.
func notRetried(err, why error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w (not retried: %w)", err, why)
}

func interrupted(err, why error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w while waiting to retry: %w", why, err)
}

func (p *policy) retryable(ctx context.Context, v engine.Verdict, err error) bool {
	switch {
	case ctx.Err() != nil, v.Status == engine.StatusShed, v.Reason == engine.ReasonQuota:
		return false
	case p.retryIf == nil:
		return v.Status == engine.StatusRateLimited
	case err != nil && p.retryIf(err):
		return true
	}
	shown, ok := statusErrors[v.Status]
	return ok && engine.Classify(err) != v.Status && p.retryIf(errors.Join(shown, err))
}

// statusErrors holds an error that [engine.Classify] reads as each status.
var statusErrors = map[engine.Status]error{
	engine.StatusRateLimited: engine.ErrRateLimited,
	engine.StatusBlocked:     engine.ErrBlocked,
	engine.StatusTimeout:     context.DeadlineExceeded,
}

// wait returns how long to wait after an attempt, or false if that is too long.
func (p *policy) wait(ctx context.Context, attempt int, asked time.Duration) (time.Duration, bool) {
	if asked > p.most {
		return 0, false
	}
	// Adding the backoff keeps clients that were told the same time from returning together.
	wait := max(asked, 0) + p.backoff(attempt)
	deadline, limited := ctx.Deadline()
	return wait, !limited || wait < time.Until(deadline)
}

// backoff doubles with each attempt, and varies by half either way. The longest
// wait narrows the range that it is drawn from: cutting off the result instead
// would send half of all clients back at one instant.
func (p *policy) backoff(attempt int) time.Duration {
	most := float64(p.most)
	middle := min(math.Ldexp(float64(p.first), attempt-1), most)
	low, high := middle/2, min(middle*3/2, most)
	return time.Duration(low + rand.Float64()*(high-low))
}
