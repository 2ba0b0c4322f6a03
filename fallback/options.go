package fallback

import (
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/arg"
)

// An Option configures [New].
type Option func(*config)

type config struct {
	accept     func(engine.Outcome) bool
	timeout    time.Duration
	hedging    bool
	tracers    trace.TracerProvider
	tracersSet bool
}

// WithAccept sets which answers end the search, by the outcome that the describe
// function of otelsearch.Wrap gave. It sees no failures. The default accepts any
// answer that has results.
//
// The answer of an engine that is not wrapped is described only if it is an
// [engine.Response] or a slice of results, and is otherwise accepted.
func WithAccept(accept func(engine.Outcome) bool) Option {
	return func(c *config) { c.accept = accept }
}

// WithTimeout sets the longest that each engine's call takes, even if the engine
// ignores its context. The chain then moves on. The default is 10 seconds. To bound
// the whole search, give its context a deadline.
func WithTimeout(d time.Duration) Option {
	return func(c *config) { c.timeout = d }
}

// WithoutHedging makes the chain wait for each call to end before it starts the next.
func WithoutHedging() Option {
	return func(c *config) { c.hedging = false }
}

// WithTracerProvider sets where the chain's span goes. The default is the provider
// of the span in the search's context, and without one the global provider.
func WithTracerProvider(p trace.TracerProvider) Option {
	return func(c *config) { c.tracers, c.tracersSet = p, true }
}

func newConfig(opts []Option) (config, error) {
	c := config{accept: func(o engine.Outcome) bool { return o.Results > 0 }, timeout: 10 * time.Second, hedging: true}
	switch err := arg.Apply(&c, opts); {
	case err != nil:
		return c, err
	case c.accept == nil:
		return c, errors.New("the accept function is nil")
	case c.tracersSet && arg.IsNil(c.tracers):
		return c, errors.New("the tracer provider is nil")
	case c.timeout <= 0:
		return c, fmt.Errorf("the timeout is %v; it must be positive", c.timeout)
	}
	return c, nil
}
