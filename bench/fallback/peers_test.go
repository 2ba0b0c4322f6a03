// Package fallback compares package fallback with chains built on failsafe-go: how
// many searches go badly through a series of faults, and what a healthy search costs.
package fallback

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	peerfallback "github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/timeout"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/fallback"
	"github.com/otelsearch/otelsearch/gate"
)

// A searcher takes the number of a search, and returns its results.
type searcher = engine.Engine[int, []string]

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func describe(_ int, results []string) engine.Outcome { return engine.Outcome{Results: len(results)} }

// wrapAll wraps each engine under its number, with a gate that has no Valkey, or with none.
func wrapAll(tb testing.TB, engines []searcher, gated bool) (wrapped []searcher) {
	opts := []otelsearch.Option{otelsearch.WithMeterProvider(sdkmetric.NewMeterProvider())}
	if gated {
		g := must(gate.New(gate.WithURL(""), gate.WithLogger(slog.New(slog.DiscardHandler))))
		tb.Cleanup(func() { _ = g.Close() })
		opts = append(opts, otelsearch.WithGate(g))
	}
	for i, e := range engines {
		wrapped = append(wrapped, must(otelsearch.Wrap(fmt.Sprint(i), e, describe, opts...)))
	}
	return wrapped
}

// A policy makes a chain of engines.
type policy func(testing.TB, []searcher) searcher

func ours(gated bool, opts ...fallback.Option) policy {
	return func(tb testing.TB, engines []searcher) searcher {
		return must(fallback.New(wrapAll(tb, engines, gated), opts...))
	}
}

// A peer is a chain on failsafe-go. Each engine has a timeout, and a breaker that
// opens after so many failures in a row. An error or an empty answer falls back to the
// rest of the chain, and so does a hedge, if there is a delay for it.
type peer struct {
	timeout, hedge time.Duration
	failures       uint
	open           time.Duration
}

func (p peer) String() string {
	s := fmt.Sprintf("timeout %v, %d failures, open %v", p.timeout, p.failures, p.open)
	if p.hedge > 0 {
		s += fmt.Sprint(", hedge ", p.hedge)
	}
	return s
}

func (p peer) guards() []failsafe.Policy[[]string] {
	breaker := circuitbreaker.NewBuilder[[]string]().WithFailureThreshold(p.failures).WithDelay(p.open).
		HandleIf(func(_ []string, err error) bool { return err != nil && !errors.Is(err, context.Canceled) })
	return []failsafe.Policy[[]string]{breaker.Build(), timeout.New[[]string](p.timeout)}
}

type numberKey struct{}

// moveOn returns the policies that lead from an engine to the rest of the chain.
func (p peer) moveOn(rest searcher) []failsafe.Policy[[]string] {
	policies := []failsafe.Policy[[]string]{
		peerfallback.NewBuilderWithFunc(func(exec failsafe.Execution[[]string]) ([]string, error) {
			return rest.Search(exec.Context(), exec.Context().Value(numberKey{}).(int))
		}).HandleIf(func(results []string, err error) bool { return err != nil || len(results) == 0 }).Build(),
	}
	if p.hedge > 0 {
		policies = append(policies, hedgepolicy.NewWithDelay[[]string](p.hedge))
	}
	return policies
}

// execute returns an engine that calls e under the policies, or hedge in a hedged attempt.
func execute(e, hedge searcher, policies ...failsafe.Policy[[]string]) searcher {
	executor := failsafe.With(policies...)
	return engine.Func(func(ctx context.Context, number int) ([]string, error) {
		return executor.WithContext(ctx).GetWithExecution(func(exec failsafe.Execution[[]string]) ([]string, error) {
			if hedge != nil && exec.IsHedge() {
				return hedge.Search(exec.Context(), number)
			}
			return e.Search(exec.Context(), number)
		})
	})
}

// chain needs the search's number in its context, under numberKey. An engine's guards
// have an executor of their own, so that they do not judge the hedge too.
func (p peer) chain(tb testing.TB, engines []searcher) searcher {
	first := execute(engines[0], nil, p.guards()...)
	if len(engines) == 1 {
		return first
	}
	rest := p.chain(tb, engines[1:])
	return execute(first, rest, p.moveOn(rest)...)
}
