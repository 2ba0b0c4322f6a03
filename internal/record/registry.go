package record

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// A registry holds one meter provider's records and the instruments that
// publish them.
type registry struct {
	provider metric.MeterProvider
	writerID string
	meter    metric.Meter

	setup    sync.Once
	setupErr error
	duration metric.Float64Histogram
	state    metric.Int64ObservableGauge
	counters []metric.Int64ObservableCounter

	mu     sync.Mutex
	byName map[string]*Record
	// Observed in a fixed order, so that a reader's cardinality limit always
	// cuts off the same engines.
	records  []*Record
	observed atomic.Bool
}

// A provider keeps its registry alive through the callback. This list must
// not, or no provider could ever be collected.
var (
	registriesMu sync.Mutex
	registries   []weak.Pointer[registry]
)

// For returns the provider's one record for an engine, creating it if need be.
func For(provider metric.MeterProvider, name string) (*Record, error) {
	reg := registryFor(provider)
	reg.setup.Do(func() { reg.setupErr = reg.register() })
	if reg.setupErr != nil {
		return nil, fmt.Errorf("creating instruments: %w", reg.setupErr)
	}
	return reg.record(name)
}

// Provider returns the meter provider that publishes under writerID, or nil.
func Provider(writerID string) metric.MeterProvider {
	_, provider := lookUp(writerID)
	return provider
}

func lookUp(writerID string) (*registry, metric.MeterProvider) {
	registriesMu.Lock()
	defer registriesMu.Unlock()
	if reg := find(func(r *registry) bool { return r.writerID == writerID }); reg != nil {
		return reg, reg.provider
	}
	return nil, nil
}

// Totals yields the counters of each engine that publishes under writerID. A
// row is valid until the next.
func Totals(writerID string) iter.Seq2[string, *schema.Row] {
	return func(yield func(string, *schema.Row) bool) {
		reg, _ := lookUp(writerID)
		if reg == nil {
			return
		}
		var row schema.Row
		for _, r := range reg.list() {
			counts := r.snapshot().counts
			copy(row[:], counts[:])
			if !yield(r.name, &row) {
				return
			}
		}
	}
}

// Unobserved reports whether some provider has counted calls that no reader has
// ever asked for.
func Unobserved() bool {
	registriesMu.Lock()
	defer registriesMu.Unlock()
	unobserved := find(func(reg *registry) bool {
		return !reg.observed.Load() && slices.ContainsFunc(reg.list(), func(r *Record) bool { return r.snapshot().state != noState })
	})
	return unobserved != nil
}

func registryFor(provider metric.MeterProvider) *registry {
	registriesMu.Lock()
	defer registriesMu.Unlock()
	if reg := find(func(r *registry) bool { return same(r.provider, provider) }); reg != nil {
		return reg
	}
	// The global provider and the one it has come to delegate to differ, but
	// hand out the same meters.
	meter := provider.Meter(schema.Scope)
	if reg := find(func(r *registry) bool { return same(r.provider.Meter(schema.Scope), meter) }); reg != nil {
		reg.provider = provider
		return reg
	}
	reg := &registry{provider: provider, writerID: strings.ToLower(rand.Text()[:16]), byName: map[string]*Record{}}
	reg.meter = provider.Meter(schema.Scope,
		metric.WithInstrumentationAttributes(attribute.String(schema.WriterKey, reg.writerID)))
	registries = slices.DeleteFunc(registries, func(p weak.Pointer[registry]) bool { return p.Value() == nil })
	registries = append(registries, weak.Make(reg))
	return reg
}

func find(match func(*registry) bool) *registry {
	for _, p := range registries {
		if reg := p.Value(); reg != nil && match(reg) {
			return reg
		}
	}
	return nil
}

// same is == for interface values that may hold a type on which == panics.
func same[T comparable](a, b T) bool { return reflect.ValueOf(a).Comparable() && a == b }

var allCounters = slices.Concat(schema.Counters[:], schema.OptionalCounters[:])

// register creates the counters first, since a split collection comes in this order.
func (reg *registry) register() error {
	var observables []metric.Observable
	var errs []error
	for _, c := range allCounters {
		counter, err := reg.meter.Int64ObservableCounter(c.Name, metric.WithUnit(c.Unit), metric.WithDescription(c.Description))
		reg.counters = append(reg.counters, counter)
		observables, errs = append(observables, counter), append(errs, err)
	}
	var errState, errDuration error
	reg.state, errState = reg.meter.Int64ObservableGauge(schema.State, metric.WithUnit("{state}"),
		metric.WithDescription("The engine's last state: 0 ok, 1 timeout or rate limited, 2 error or blocked."))
	reg.duration, errDuration = reg.meter.Float64Histogram(schema.Duration, metric.WithUnit("s"),
		metric.WithDescription("Duration of calls to the engine."),
		metric.WithExplicitBucketBoundaries(schema.Bounds[:]...))
	_, errCallback := reg.meter.RegisterCallback(reg.observe, append(observables, reg.state)...)
	return errors.Join(append(errs, errState, errDuration, errCallback)...)
}

func (reg *registry) record(name string) (*Record, error) {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	if r := reg.byName[name]; r != nil {
		return r, nil
	}
	if err := schema.CheckName(name); err != nil {
		return nil, fmt.Errorf("engine name %w", err)
	}
	if len(reg.records) == schema.MaxEngines {
		return nil, fmt.Errorf("engine %q is past the limit of %d names; a name should stand for an engine, not for a user or a query",
			name, schema.MaxEngines)
	}
	name = strings.Clone(name) // it may be a slice of a whole request
	r := newRecord(reg, name)
	reg.byName[name] = r
	reg.records = append(reg.records, r)
	return r, nil
}

func (reg *registry) list() []*Record {
	reg.mu.Lock()
	defer reg.mu.Unlock()
	return reg.records
}

// observe publishes every counter, zeros too: a series that is missing then
// means a fault, and the first error of an engine shows in a rate.
func (reg *registry) observe(_ context.Context, o metric.Observer) error {
	reg.observed.Store(true)
	for _, r := range reg.list() {
		t := r.snapshot()
		for i := range allCounters {
			c := &allCounters[i]
			for col := c.First; col < c.First+c.Width(); col++ {
				if col < schema.NumCounts || t.counts[col] > 0 {
					o.ObserveInt64(reg.counters[i], t.counts[col], r.byColumn[col]...)
				}
			}
		}
		if t.state != noState {
			o.ObserveInt64(reg.state, t.state, r.byName...)
		}
	}
	return nil
}
