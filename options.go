package otelsearch

import (
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/arg"
)

// An Option configures [Wrap] or [NewRecorder].
type Option func(*config)

type config struct {
	meters  metric.MeterProvider
	tracers trace.TracerProvider
	judge   func(error) engine.Verdict // nil if no option set one
	gate    Gate
	charge  anyChargeFunc
	err     error // what was wrong with an option
}

// WithMeterProvider sets where measurements go. The default is the global
// provider, which may be set later: calls made before that are still counted.
func WithMeterProvider(p metric.MeterProvider) Option {
	return func(c *config) { c.meters = p }
}

// WithTracerProvider sets where [Wrap] sends its spans, one for each call. The
// default is the global provider, which costs nothing until one is set.
func WithTracerProvider(p trace.TracerProvider) Option {
	return func(c *config) { c.tracers = p }
}

// WithJudge sets how [Wrap] reads an error, for clients with error types of
// their own. A verdict's reason implies its status, where it has none. The
// default is [engine.Judge], which judge should fall back to.
//
// It is not asked about a call that was shed or refused, or whose context has ended.
func WithJudge(judge func(error) engine.Verdict) Option {
	return func(c *config) {
		if c.judge = judge; judge == nil {
			c.err = errors.New("the judge is nil")
		}
	}
}

// WithClassifier is [WithJudge] for a function that tells only the status, and
// falls back to [engine.Classify]. The rest of the verdict comes from the error.
func WithClassifier(classify func(error) engine.Status) Option {
	if classify == nil {
		return func(c *config) { c.err = errors.New("the classifier is nil") }
	}
	return WithJudge(func(err error) engine.Verdict {
		status := classify(err)
		if status == engine.StatusOK {
			return engine.Verdict{}
		}
		return engine.Verdict{Status: status}.Or(engine.Judge(err))
	})
}

func newConfig(opts []Option) (config, error) {
	c := config{meters: otel.GetMeterProvider(), tracers: otel.GetTracerProvider()}
	if err := arg.Apply(&c, opts); err != nil {
		return c, err
	}
	switch {
	case arg.IsNil(c.meters):
		return c, errors.New("the meter provider is nil")
	case arg.IsNil(c.tracers):
		return c, errors.New("the tracer provider is nil")
	}
	return c, c.err
}
