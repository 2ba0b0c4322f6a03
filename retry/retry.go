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
	"net/http"
	"time"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/backoff"
	"github.com/otelsearch/otelsearch/internal/budget"
	"github.com/otelsearch/otelsearch/internal/callpath"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/resend"
)

// An Option configures [Wrap].
type Option func(*policy)

type policy struct {
	attempts int
	backoff  backoff.Policy
	retryIf  func(error) bool // nil for rate limits
	budget   budget.Budget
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
			p.backoff.First = first
		}
		if longest > 0 {
			p.backoff.Longest = longest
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
// call that the guard or the gate refused or shed. The exception is the gate's
// refusal during a wait that a rate limit named, which counts as that rate limit.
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
// has GetBody. An [*http.Response] that a retry replaces is closed.
//
// Directly around otelsearch.Wrap it allocates nothing. If ctx ends during a wait,
// the error wraps both the context's and the engine's.
func Wrap[Q, R any](next engine.Engine[Q, R], opts ...Option) engine.Engine[Q, R] {
	if arg.IsNil(next) {
		panic("retry: the engine is nil")
	}
	r := &retrier[Q, R]{next: next, record: callpath.RecordOf(next)}
	r.attempts, r.backoff = 3, backoff.Policy{First: 100 * time.Millisecond, Longest: 10 * time.Second}
	r.budget.Set(0.1, 10)
	if err := arg.Apply(&r.policy, opts); err != nil {
		panic("retry: " + err.Error())
	}
	return r
}

type retrier[Q, R any] struct {
	next   engine.Engine[Q, R]
	record *record.Record // or nil
	policy
}

func (r *retrier[Q, R]) Search(ctx context.Context, query Q) (R, error) {
	result, _, err := r.SearchAndReport(ctx, query)
	return result, err
}

// Record implements [callpath.Engine].
func (r *retrier[Q, R]) Record() *record.Record { return r.record }

// SearchAndReport implements [callpath.Engine]. The report is the last attempt's.
func (r *retrier[Q, R]) SearchAndReport(ctx context.Context, query Q) (R, callpath.Report, error) {
	_, ticket := callpath.From(ctx)
	// A process that is closing waits for a search between its attempts too. One that a
	// fan-out or a chain has left makes no further attempt.
	if r.record != nil && ticket == nil && r.record.Begin(nil) {
		defer r.record.End()
	}
	r.budget.Earn()
	var held time.Duration // by the gate, so far
	for sent := 0; ; {
		result, report, err := callpath.Search(ctx, r.next, query)
		v, why := report.Verdict, err
		if v.Status == engine.StatusOK && err == nil {
			return result, report, nil
		}
		// The gate's refusal during a named wait stands for the 429 that the call would have
		// got. The engine had no call, so the search uses up neither an attempt nor budget.
		refusal, refused := errors.AsType[*engine.RefusedError](err)
		if refused = refused && refusal.Asked && report.Refused; refused {
			v = engine.Verdict{Status: engine.StatusRateLimited, Reason: refusal.Reason, RetryAfter: time.Until(refusal.Until)}
			why = engine.ErrRateLimited
		} else {
			sent++
		}
		if max(sent, 1) >= r.attempts || !r.retryable(ctx, v, why) {
			return result, report, err
		}
		// Adding the backoff keeps clients that were told the same time from returning together.
		wait := max(v.RetryAfter, 0) + r.backoff.Delay(max(sent, 1))
		if v.RetryAfter > r.backoff.Longest || refused && held+v.RetryAfter > r.backoff.Longest || !hasTime(ctx, ticket.Terms(), wait) {
			return result, report, err
		}
		if resend.OneShot(query) {
			return result, report, notRetried(err, resend.ErrOneShot)
		}
		if refused {
			held += wait
		} else if !r.budget.Spend() {
			return result, report, err
		}
		select {
		case <-time.After(wait):
		case <-ticket.Terms().GiveUp:
			return result, report, err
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

// hasTime reports whether a retry after wait would still be wanted.
func hasTime(ctx context.Context, terms callpath.Terms, wait time.Duration) bool {
	deadline, limited := ctx.Deadline()
	return (!limited || wait < time.Until(deadline)) && (terms.WaitUntil.IsZero() || wait <= time.Until(terms.WaitUntil))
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
	shown, ok := callpath.StatusErrors[v.Status]
	return ok && engine.Classify(err) != v.Status && p.retryIf(errors.Join(shown, err))
}
