package gate

import (
	"errors"
	"log/slog"
	"time"

	"github.com/valkey-io/valkey-go"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// An Option configures [New].
type Option func(*config)

type config struct {
	valkey valkeyconn.Config
	layout store.Layout
	limits map[string][]Limits // by account; more than one for an account is a mistake
	meters metric.MeterProvider
	log    *slog.Logger
}

// WithURL sets the Valkey through which replicas share what they know. It takes
// the same URLs as the exporter. The default is $VALKEY_URL. With an empty URL,
// the gate's state is this process's own, and starts afresh with it.
func WithURL(url string) Option { return func(c *config) { c.valkey.URL = url } }

// WithClient shares through the caller's client, in place of a URL. The caller
// closes it, after the gate. A nil client leaves the URL in force.
func WithClient(client valkey.Client) Option { return func(c *config) { c.valkey.Client = client } }

// WithPrefix sets the key prefix, which should be the exporter's. Gates with the
// same Valkey and prefix are replicas of each other. The default is
// "engine_stats".
func WithPrefix(prefix string) Option { return func(c *config) { c.layout.Prefix = prefix } }

// WithLocation sets the time zone in which quotas renew, unless their [Limits] name
// another. Every replica needs the same one. The default is UTC.
func WithLocation(loc *time.Location) Option { return func(c *config) { c.layout.Location = loc } }

// WithMeterProvider sets where the gate's gauges go. The default is the global
// provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.meters = provider }
}

// WithLogger sets where the gate says that it has suspended or resumed an
// engine, and that Valkey has gone or come back. The default is [slog.Default].
func WithLogger(log *slog.Logger) Option { return func(c *config) { c.log = log } }

func newConfig(opts []Option) (config, error) {
	c := config{
		valkey: valkeyconn.DefaultConfig(), layout: store.DefaultLayout(),
		limits: map[string][]Limits{}, meters: otel.GetMeterProvider(), log: slog.Default(),
	}
	if err := arg.Apply(&c, opts); err != nil {
		return c, err
	}
	switch {
	case c.meters == nil:
		return c, errors.New("the meter provider is nil")
	case c.log == nil:
		return c, errors.New("the logger is nil")
	}
	return c, c.layout.Check()
}
