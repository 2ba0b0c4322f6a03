// Package fallback asks search engines in order, until one gives a good answer.
//
// A chain moves on at once after a refusal, a failure or an empty answer. It also
// hedges: it starts the next engine when the current one is late by its own history,
// and takes the first good answer. It needs no Valkey and no tuning. Wrap each engine
// with otelsearch.Wrap, so that the chain can tell an empty answer of any type, and
// the stats show whom it passed over.
package fallback

import (
	"context"
	"errors"
	"fmt"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/budget"
	"github.com/otelsearch/otelsearch/internal/flight"
)

// A Chain is an ordered list of engines, and an [engine.Engine] itself. It is safe
// for concurrent use. Keep it for the life of the process, since it remembers how
// long each engine takes.
type Chain[Q, R any] struct {
	config
	engines[Q, R]
	places []string // stand in for the names of engines that are not wrapped
	hedges budget.Budget
}

// The alias keeps the embedded field unexported. The embedding lets a fan-out find a
// chain's engines; see [flight.RecordsOf].
type engines[Q, R any] = flight.Chain[Q, R]

// The budget for hedges. With the few that need no budget, they stay under a tenth.
const (
	hedgesPerSearch = 0.09
	hedgeBurst      = 10
)

// New returns a chain of the given engines, the preferred one first.
func New[Q, R any](engines []engine.Engine[Q, R], opts ...Option) (*Chain[Q, R], error) {
	conf, err := newConfig(opts)
	if err != nil {
		return nil, fmt.Errorf("fallback: %w", err)
	}
	if len(engines) == 0 {
		return nil, errors.New("fallback: there are no engines")
	}
	c := &Chain[Q, R]{config: conf}
	c.hedges.Set(hedgesPerSearch, hedgeBurst)
	for i, e := range engines {
		if c.places = append(c.places, fmt.Sprintf("engines[%d]", i)); arg.IsNil(e) {
			return nil, fmt.Errorf("fallback: %s is nil", c.places[i])
		}
		c.engines = append(c.engines, flight.NewEngine(e))
	}
	return c, nil
}

// Search is [Chain.Ask] for the result alone.
func (c *Chain[Q, R]) Search(ctx context.Context, q Q) (R, error) {
	answer, err := c.Ask(ctx, q)
	return answer.Result, err
}

// Ask returns the first answer that is accepted or, if none is, the best that it got.
// The error is nil unless no engine answered at all, and then joins their errors.
// The answer says who was passed over either way.
//
// A call that loses runs on to its timeout, so the query must not change after Ask
// has returned. If ctx is cancelled before then, every call ends. A loser's answer
// is closed if it has a Close method or is an [*net/http.Response]. The winner's may
// be a stream, which stays readable for as long as ctx lasts.
//
// A query that holds an [io.Reader] is sent to one engine only, the first that does
// not refuse it. An [*net/http.Request] can be sent to several, if it has GetBody.
func (c *Chain[Q, R]) Ask(ctx context.Context, q Q) (Answer[R], error) {
	ctx, span := c.startSpan(ctx)
	if span != nil {
		defer span.End()
	}

	c.hedges.Earn()
	s := search[Q, R]{Chain: c, query: q, flight: flight.InTurn[Q, R](ctx, q)}
	defer s.flight.Close()
	s.run(ctx)
	s.flight.Stop()

	answer, report, err := s.conclude()
	if span != nil {
		describeSpan(span, &answer, report.Verdict, err)
	}
	s.flight.Report(&report, err)
	return answer, err
}
