package fanout

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/engine"
)

// An Option configures [New].
type Option func(*config)

type config struct {
	weight     func(engine string) float64
	meters     metric.MeterProvider
	metersSet  bool
	appendKey  func([]byte, *engine.Result) []byte
	timeout    time.Duration
	minWait    time.Duration
	requireAll bool
}

// WithWeights multiplies each engine's votes by its weight, such as that of
// (*watch.Watcher).Weight. The function is called during every search, so it
// must be quick and safe for concurrent use. At a weight of zero or less, an
// engine's own hits come last. The default is 1 for all.
func WithWeights(weight func(engine string) float64) Option {
	return func(c *config) { c.weight = weight }
}

// WithMeterProvider sets where the counters of feedback and agreement go. The
// default is the provider that otelsearch.Wrap was given. If every engine has a
// decorator of your own outside Wrap, that cannot be seen, and the default is the
// global provider.
func WithMeterProvider(p metric.MeterProvider) Option {
	return func(c *config) { c.meters, c.metersSet = p, true }
}

// WithKey sets which results are one hit: those with the same key. A result
// with an empty key is merged with no other. The default is [Key].
func WithKey(key func(engine.Result) string) Option {
	return func(c *config) {
		c.appendKey = nil
		if key != nil {
			c.appendKey = func(b []byte, r *engine.Result) []byte { return append(b, key(*r)...) }
		}
	}
}

// WithTimeout sets the longest that a search takes. The default is 5 seconds.
func WithTimeout(d time.Duration) Option {
	return func(c *config) { c.timeout = d }
}

// WithMinWait gives every engine at least d before it is cut off as a
// straggler. With d at the timeout, none ever is. By default, each engine gets
// as long as its recent answers suggest.
//
// A call may spend half of d, or by default 50 ms, waiting for its turn at a rate
// declared to the gate. If its turn is further off, it is refused at once.
func WithMinWait(d time.Duration) Option {
	return func(c *config) { c.minWait = d }
}

// RequireAll makes a search wait for every engine until the timeout, and fail
// if any is missing. To decide that for each search, use [Answer.Err].
func RequireAll() Option {
	return func(c *config) { c.requireAll = true }
}

func newConfig(opts []Option) (config, error) {
	c := config{
		weight:    func(string) float64 { return 1 },
		appendKey: appendKey,
		timeout:   5 * time.Second,
	}
	for _, opt := range opts {
		if opt == nil {
			return c, errors.New("an option is nil")
		}
		opt(&c)
	}
	switch {
	case c.weight == nil:
		return c, errors.New("the weight function is nil")
	case c.metersSet && isNil(c.meters):
		return c, errors.New("the meter provider is nil")
	case c.appendKey == nil:
		return c, errors.New("the key function is nil")
	case c.timeout <= 0:
		return c, fmt.Errorf("the timeout is %v; it must be positive", c.timeout)
	case c.minWait < 0:
		return c, fmt.Errorf("the minimum wait is %v; it must not be negative", c.minWait)
	}
	return c, nil
}

// isNil also sees a nil pointer or function inside an interface.
func isNil[T any](x T) bool {
	v := reflect.ValueOf(x)
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}
