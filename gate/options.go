package gate

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/valkey-io/valkey-go"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
)

// Limits are what an engine's owner allows, for all replicas together. Zero
// means no limit.
type Limits struct {
	// PerSecond spaces calls evenly, and may be less than one. A call waits for
	// its turn if its deadline allows, and is otherwise refused at once.
	PerSecond float64

	// PerDay and PerMonth count every call that is let through, whatever comes
	// of it, in calendar days and months. See [WithLocation].
	PerDay, PerMonth int64
}

func (l Limits) check() error {
	const slowest = 1.0 / (24 * 60 * 60)
	switch {
	case l.PerSecond < 0 || math.IsNaN(l.PerSecond) || math.IsInf(l.PerSecond, 0):
		return fmt.Errorf("PerSecond is %v; want a positive number, or 0 for no limit", l.PerSecond)
	case l.PerSecond > 0 && l.PerSecond < slowest:
		return fmt.Errorf("PerSecond is %v, less than one call a day; use PerMonth", l.PerSecond)
	case l.PerDay < 0:
		return fmt.Errorf("PerDay is %d; want a positive number, or 0 for no limit", l.PerDay)
	case l.PerMonth < 0:
		return fmt.Errorf("PerMonth is %d; want a positive number, or 0 for no limit", l.PerMonth)
	}
	return nil
}

// An Option configures [New].
type Option func(*config)

type config struct {
	valkey valkeyconn.Config
	layout store.Layout
	limits map[string][]Limits // more than one for an engine is a mistake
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

// WithLocation sets the time zone in which the days and months of quotas end.
// Every replica needs the same one. The default is UTC.
func WithLocation(loc *time.Location) Option { return func(c *config) { c.layout.Location = loc } }

// WithLimits declares the limits of the engine that is wrapped under that name.
// Every replica should declare the same ones. The gate logs a warning if other
// engines are called and this one is not, which points to a mistyped name.
func WithLimits(engine string, l Limits) Option {
	return func(c *config) { c.limits[engine] = append(c.limits[engine], l) }
}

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
	for _, opt := range opts {
		if opt == nil {
			return c, errors.New("an option is nil")
		}
		opt(&c)
	}
	switch {
	case c.meters == nil:
		return c, errors.New("the meter provider is nil")
	case c.log == nil:
		return c, errors.New("the logger is nil")
	}
	for _, name := range slices.Sorted(maps.Keys(c.limits)) {
		if err := schema.CheckName(name); err != nil {
			return c, fmt.Errorf("WithLimits: the engine's name %w", err)
		}
		if len(c.limits[name]) > 1 {
			return c, fmt.Errorf("limits for %q are given twice; put them all in one Limits", name)
		}
		if err := c.limits[name][0].check(); err != nil {
			return c, fmt.Errorf("limits for %q: %w", name, err)
		}
	}
	return c, c.layout.Check()
}
