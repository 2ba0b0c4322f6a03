// Package overload keeps a search server standing when it gets more work than
// it can do. It has OpenSearch's two defences, and needs no tuning.
//
// Admission control refuses the excess of new work, when the scheduler's queue,
// CPU, memory or request bodies are over their limits. Backpressure cancels the
// running tasks that cost the most, when CPU or memory is short.
//
// A task is a request behind [Guard.Handler] or an engine call behind [Wrap].
// Either works alone. Nested, the request is admitted once and each call is
// judged by itself, so that one costly engine need not fail the whole search.
//
// Cancelling works through the context, so it stops only code that watches it.
package overload

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/host"
)

// A Guard protects one process. It is safe for concurrent use.
type Guard struct {
	epoch    time.Time
	settings atomic.Pointer[Settings]
	updating sync.Mutex
	closed   bool // under updating

	tasks   registry
	probe   probe
	queue   queue
	gates   [numRoutes]gate
	monitor monitor
	tally   tally

	close func() error
}

// A probe times the scheduler's queue; see [host.Probe].
type probe interface {
	Send()
	Age() time.Duration
}

// An Option configures a Guard.
type Option func(*config)

type config struct {
	settings Settings
	meters   metric.MeterProvider
}

// WithMode sets the mode. The default is [Enforced].
func WithMode(mode Mode) Option {
	return func(c *config) { c.settings.Mode = mode }
}

// WithSettings lets change alter the default settings.
func WithSettings(change func(*Settings)) Option {
	return func(c *config) {
		if change != nil {
			change(&c.settings)
		}
	}
}

// WithMeterProvider sets where metrics go. The default is the global provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) {
		if provider != nil {
			c.meters = provider
		}
	}
}

// New returns a Guard, which samples the process in the background until it is
// closed. A process needs only one.
func New(opts ...Option) (*Guard, error) {
	g, err := newGuard(opts)
	if err != nil {
		return nil, err
	}
	probe, err := host.NewProbe(g.probeReturned)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("overload: %w", err), g.tally.close())
	}
	g.probe = probe
	stop := g.monitor.start()
	g.close = sync.OnceValue(func() error {
		disabled := g.Update(func(s *Settings) { s.Mode, g.closed = Disabled, true })
		stop()
		return errors.Join(disabled, probe.Close(), g.tally.close())
	})
	return g, nil
}

// newGuard returns a Guard that is not yet connected to the host.
func newGuard(opts []Option) (*Guard, error) {
	c := config{settings: defaultSettings(), meters: otel.GetMeterProvider()}
	for _, opt := range opts {
		opt(&c)
	}
	if err := c.settings.validate(); err != nil {
		return nil, err
	}
	g := &Guard{epoch: time.Now()}
	g.settings.Store(&c.settings)
	g.monitor.init(g)
	if err := g.tally.init(g, c.meters); err != nil {
		return nil, fmt.Errorf("overload: %w", err)
	}
	return g, nil
}

// Settings returns the settings in force.
func (g *Guard) Settings() Settings { return *g.settings.Load() }

// Update lets change alter the settings of a running Guard. If the result is not
// valid, Update says why and nothing changes. Updates take turns, so change must
// not call Update or Close.
func (g *Guard) Update(change func(*Settings)) error {
	g.updating.Lock()
	defer g.updating.Unlock()
	if g.closed {
		return errors.New("overload: the guard is closed")
	}
	s := g.Settings()
	if change != nil {
		change(&s)
	}
	if err := s.validate(); err != nil {
		return err
	}
	g.settings.Store(&s)
	return nil
}

// Close disables the Guard and stops its background work. Running tasks go on,
// and new ones pass through.
func (g *Guard) Close() error { return g.close() }

// now is the Guard's clock. It costs half as much as time.Now.
func (g *Guard) now() time.Duration { return time.Since(g.epoch) }
