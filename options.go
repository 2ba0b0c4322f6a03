package otelsearch

import (
	"errors"
	"reflect"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelsearch/otelsearch/engine"
)

// An Option configures [Wrap] or [NewRecorder].
type Option func(*config)

type config struct {
	meters   metric.MeterProvider
	tracers  trace.TracerProvider
	classify func(error) engine.Status
	gate     Gate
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

// WithClassifier sets how [Wrap] tells a status from an error, for clients with
// error types of their own. It is not asked about the context's own error, or
// about calls that were shed or refused. The default is [engine.Classify],
// which a classifier should fall back to.
func WithClassifier(classify func(error) engine.Status) Option {
	return func(c *config) { c.classify = classify }
}

func newConfig(opts []Option) (config, error) {
	c := config{meters: otel.GetMeterProvider(), tracers: otel.GetTracerProvider(), classify: engine.Classify}
	for _, opt := range opts {
		if opt == nil {
			return c, errors.New("an option is nil")
		}
		opt(&c)
	}
	switch {
	case isNil(c.meters):
		return c, errors.New("the meter provider is nil")
	case isNil(c.tracers):
		return c, errors.New("the tracer provider is nil")
	case c.classify == nil:
		return c, errors.New("the classifier is nil")
	}
	return c, nil
}

// isNil also sees a nil pointer or function inside an interface.
func isNil[T any](x T) bool {
	v := reflect.ValueOf(x)
	return !v.IsValid() || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}
