package fanout

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/flight"
)

// An Option configures [New] or [Of].
type Option func(*config)

type config struct {
	weight      func(engine string) float64
	meters      metric.MeterProvider
	metersSet   bool
	key         func(engine.Result) string
	limit       any // a func(Q) int, whose Q only Of can check; or nil
	timeout     time.Duration
	softTimeout time.Duration
	minWait     time.Duration
	requireAll  bool
}

// WithWeights multiplies each engine's votes by its weight, such as that of
// (*watch.Watcher).Weight. The function is called during every search, so it
// must be quick and safe for concurrent use. At a weight of zero or less, an
// engine's own hits come last. The default is 1 for all.
func WithWeights(weight func(engine string) float64) Option {
	return func(c *config) { c.weight = weight }
}

// WithMeterProvider sets where the counters of feedback and agreement go. The
// default is the provider that otelsearch.Wrap was given.
func WithMeterProvider(p metric.MeterProvider) Option {
	return func(c *config) { c.meters, c.metersSet = p, true }
}

// WithKey sets which results are one hit: those with the same key. A result
// with an empty key is merged with no other. The default is [Key].
func WithKey(key func(engine.Result) string) Option {
	return func(c *config) { c.key = key }
}

// WithLimit sets the most hits that a search returns; zero is all of them. The
// default is the Limit of an [engine.Query], and zero for any other type. Q must be
// the engines' query type.
func WithLimit[Q any](limit func(Q) int) Option {
	return func(c *config) { c.limit = limit }
}

// WithTimeout sets the longest that a search or any of its calls takes. The default
// is 5 seconds.
func WithTimeout(d time.Duration) Option {
	return func(c *config) { c.timeout = d }
}

// WithSoftTimeout makes a search return after d if it has hits by then, and otherwise
// as soon as it has some. The slower engines' calls run on, and are still paid for.
// By default there is no soft timeout.
func WithSoftTimeout(d time.Duration) Option {
	return func(c *config) { c.softTimeout = d }
}

// WithMinWait makes a search wait at least d for every engine, even one that has
// stalled, and lets a call wait that long for its turn at a declared rate. By
// default, each engine gets as long as its recent answers suggest.
func WithMinWait(d time.Duration) Option {
	return func(c *config) { c.minWait = d }
}

// RequireAll makes a search wait for every engine until the timeout, and fail
// if any is missing. To decide that for each search, use [AnswerOf.Err].
func RequireAll() Option {
	return func(c *config) { c.requireAll = true }
}

func newConfig(opts []Option) (config, error) {
	c := config{weight: func(string) float64 { return 1 }, meters: otel.GetMeterProvider(), key: Key, timeout: 5 * time.Second, softTimeout: flight.Forever}
	switch err := arg.Apply(&c, opts); {
	case err != nil:
		return c, err
	case c.weight == nil:
		return c, errors.New("the weight function is nil")
	case arg.IsNil(c.meters):
		return c, errors.New("the meter provider is nil")
	case c.key == nil:
		return c, errors.New("the key function is nil")
	case c.timeout <= 0:
		return c, fmt.Errorf("the timeout is %v; it must be positive", c.timeout)
	case c.softTimeout <= 0:
		return c, fmt.Errorf("the soft timeout is %v; it must be positive", c.softTimeout)
	case c.minWait < 0:
		return c, fmt.Errorf("the minimum wait is %v; it must not be negative", c.minWait)
	case c.requireAll && c.softTimeout != flight.Forever:
		return c, errors.New("RequireAll waits for every engine, so it cannot have a soft timeout")
	}
	return c, nil
}

// limitOf returns the function that gives a query's limit.
func limitOf[Q any](c config) (func(Q) int, error) {
	if c.limit == nil {
		if limit, ok := any(func(q engine.Query) int { return q.Limit }).(func(Q) int); ok {
			return limit, nil
		}
		return func(Q) int { return 0 }, nil
	}
	limit, ok := c.limit.(func(Q) int)
	switch {
	case !ok:
		return nil, fmt.Errorf("WithLimit was given a %T, but the engines take %v", c.limit, reflect.TypeFor[Q]())
	case limit == nil:
		return nil, errors.New("the limit function is nil")
	}
	return limit, nil
}
