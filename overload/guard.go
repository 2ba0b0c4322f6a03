// Package overload protects this process when it gets more work than it can do. It
// watches only its own CPU and memory. For engines that are saturated elsewhere,
// see package gate.
//
// It has OpenSearch's two defences, and needs no tuning. Admission control refuses
// the excess of new work. Backpressure cancels the running tasks that cost the
// most. Both act only when that relieves the pressure: a large index or a busy
// background job is no reason to refuse or cancel a search that costs little.
//
// A task is a request behind [Guard.Handler] or an engine call behind [Wrap].
// Either works alone. Nested, the request is admitted once and each call is
// judged by itself, so that one costly engine need not fail the whole search.
//
// Cancelling works through the context, so it stops only code that watches it.
package overload

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/host"
	"github.com/otelsearch/otelsearch/overload/internal/task"
	"github.com/otelsearch/otelsearch/overload/internal/usage"
)

// A Guard protects one process. It is safe for concurrent use.
type Guard struct {
	settings atomic.Pointer[Settings]
	updating sync.Mutex
	closed   bool // under updating

	tasks   *task.Tracker
	probe   probe
	queue   *admission.Queue
	routes  [task.NumRoutes]controls
	monitor monitor
	metrics instruments

	close func() error
}

// controls are the admission controls that keep one route within its limits.
type controls struct {
	cpu    admission.CPU
	memory admission.Memory

	inFlight   atomic.Int64 // the bytes that running requests have read of their bodies
	rejections [admission.NumLimits]atomic.Int64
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
	err      error
}

// WithMode sets the mode. The default is [Enforced].
func WithMode(mode Mode) Option {
	return func(c *config) { c.settings.Mode = mode }
}

// WithSettings lets change alter the default settings.
func WithSettings(change func(*Settings)) Option {
	return func(c *config) {
		if change == nil {
			c.err = errNilChange
			return
		}
		change(&c.settings)
	}
}

var errNilChange = errors.New("overload: the settings function is nil")

// WithMeterProvider sets where metrics go. The default is the global provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.meters = provider }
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
		return nil, errors.Join(fmt.Errorf("overload: %w", err), g.metrics.gauges.Unregister())
	}
	g.probe = probe
	stop := g.monitor.start()
	g.close = sync.OnceValue(func() error {
		disabled := g.Update(func(s *Settings) { s.Mode, g.closed = Disabled, true })
		stop()
		g.queue.Close()
		return errors.Join(disabled, probe.Close(), g.metrics.gauges.Unregister())
	})
	return g, nil
}

// newGuard returns a Guard that is not yet connected to the host.
func newGuard(opts []Option) (*Guard, error) {
	c := config{settings: defaultSettings(), meters: otel.GetMeterProvider()}
	if err := arg.Apply(&c, opts); err != nil {
		return nil, fmt.Errorf("overload: %w", err)
	}
	if arg.IsNil(c.meters) {
		return nil, errors.New("overload: the meter provider is nil")
	}
	if err := errors.Join(c.err, c.settings.validate()); err != nil {
		return nil, err
	}
	g := &Guard{tasks: task.NewTracker(), queue: admission.NewQueue()}
	g.settings.Store(&c.settings)
	g.monitor = monitor{
		guard:      g,
		sample:     new(usage.Sample),
		accountant: usage.Accountant{Profile: func() map[string]int { return host.Running(task.Label) }},
		reclaimer:  reclaimer{collect: runtime.GC},
	}
	if err := g.metrics.register(g, c.meters.Meter(scope)); err != nil {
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
	if change == nil {
		return errNilChange
	}
	s := g.Settings()
	change(&s)
	if err := s.validate(); err != nil {
		return err
	}
	g.settings.Store(&s)
	return nil
}

// Close disables the Guard and stops its background work. Running tasks go on,
// and new ones pass through.
func (g *Guard) Close() error { return g.close() }

// admit returns why new work should be refused, or nil. In a burst it may wait.
func (g *Guard) admit(ctx context.Context, s *Settings, route task.Route) *admission.Refusal {
	if r := g.routes[route].memory.Admit(); r != nil {
		return r
	}
	if r := g.routes[route].cpu.Admit(); r != nil {
		return r
	}
	r, queued := g.queue.Admit(route, g.probe.Age(), s.limits(route).QueueDelay, s.Mode == Enforced)
	if !queued {
		return r
	}
	g.probe.Send() // in case the round has just ended
	return g.queue.Wait(ctx)
}

// refuses counts r, unless it is nil, and reports whether to act on it.
func (g *Guard) refuses(s *Settings, route task.Route, r *admission.Refusal) bool {
	if r == nil {
		return false
	}
	g.routes[route].rejections[r.Limit].Add(1)
	g.metrics.refused(s.Mode, route, r.Limit)
	if s.Mode != Enforced {
		return false
	}
	g.tasks.Refuse()
	return true
}

func (g *Guard) probeReturned(wait time.Duration) (again bool) {
	return g.queue.EndRound(g.tasks.Now(), wait, g.settings.Load().lateAfter())
}
