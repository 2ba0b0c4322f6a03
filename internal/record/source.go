package record

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// A Source is one meter provider's records, and the instruments that publish
// them under one writer id.
type Source struct {
	WriterID string

	provider      metric.MeterProvider // guarded by sourcesMu
	onPlaceholder bool                 // it was made before otel.SetMeterProvider, for the global provider
	meter         metric.Meter

	setup    sync.Once
	setupErr error
	counters []metric.Int64ObservableCounter // as in schema.Counters
	state    metric.Int64ObservableGauge
	duration metric.Float64Histogram
	health   atomic.Pointer[func() Health]

	tracked atomic.Bool  // from [Track] until [Drain]
	held    atomic.Int32 // see [Hold]

	// What a [Finder] needs to know.
	creating  atomic.Bool // its instruments are being created
	nominated atomic.Bool // a reader is going to look for it
	collected atomic.Bool // a reader has run one of its callbacks

	mu     sync.Mutex
	byName map[string]*Record
	// Observed in a fixed order, so that a reader's cardinality limit always
	// cuts off the same engines.
	records []*Record
}

var (
	// The pointers are weak, so that a provider and its source can be garbage
	// collected. The list is copy-on-write, because readers look at it while the SDK
	// holds locks of its own.
	sources atomic.Pointer[[]weak.Pointer[Source]]
	// sourcesMu keeps two sources from being made for one provider.
	sourcesMu sync.Mutex
)

// For returns the provider's one record for an engine, creating it if need be.
func For(provider metric.MeterProvider, name string) (*Record, error) {
	s := sourceFor(provider)
	s.setup.Do(func() { s.setupErr = s.createInstruments(provider) })
	if s.setupErr != nil {
		return nil, fmt.Errorf("creating instruments: %w", s.setupErr)
	}
	return s.record(name)
}

// Sibling returns the record for a name in r's provider, creating it if need be.
func (r *Record) Sibling(name string) (*Record, error) { return r.source.record(name) }

// Named returns the record for a name in the newest provider that has one, or nil.
func Named(name string) (newest *Record) {
	for s := range living {
		s.mu.Lock()
		newest = cmp.Or(s.byName[name], newest)
		s.mu.Unlock()
	}
	return newest
}

func sourceFor(provider metric.MeterProvider) *Source {
	sourcesMu.Lock()
	defer sourcesMu.Unlock()
	if s := find(func(s *Source) bool { return same(s.provider, provider) }); s != nil {
		return s
	}
	// The global provider and the one it has come to delegate to differ, but
	// hand out the same meters.
	meter := provider.Meter(schema.Scope)
	if s := find(func(s *Source) bool { return same(s.provider.Meter(schema.Scope), meter) }); s != nil {
		s.provider = provider
		return s
	}
	s := &Source{
		provider: provider, onPlaceholder: same(provider, placeholder),
		WriterID: strings.ToLower(rand.Text()[:16]), byName: map[string]*Record{},
	}
	s.meter = provider.Meter(schema.Scope, metric.WithInstrumentationAttributes(attribute.String(schema.WriterKey, s.WriterID)))
	var list []weak.Pointer[Source]
	for other := range living {
		list = append(list, weak.Make(other))
	}
	sources.Store(new(append(list, weak.Make(s))))
	return s
}

// placeholder is OTel's global provider until otel.SetMeterProvider is called,
// which creates the placeholder's instruments again in the real provider.
var placeholder = otel.GetMeterProvider()

// awaitsGlobalProvider reports whether the source belongs to the global provider,
// and otel.SetMeterProvider has not yet finished.
func (s *Source) awaitsGlobalProvider() bool {
	return s.onPlaceholder && same(otel.GetMeterProvider(), placeholder)
}

// living yields the sources that have not been garbage collected.
func living(yield func(*Source) bool) {
	if list := sources.Load(); list != nil {
		for _, p := range *list {
			if s := p.Value(); s != nil && !yield(s) {
				return
			}
		}
	}
}

func find(match func(*Source) bool) *Source {
	for s := range living {
		if match(s) {
			return s
		}
	}
	return nil
}

// same is == for interface values that may hold a type on which == panics.
func same[T comparable](a, b T) bool { return reflect.ValueOf(a).Comparable() && a == b }

func (s *Source) record(name string) (*Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.byName[name]; r != nil {
		return r, nil
	}
	if err := schema.CheckName(name); err != nil {
		return nil, fmt.Errorf("engine name %w", err)
	}
	if len(s.records) == schema.MaxEngines {
		return nil, fmt.Errorf("engine %q is past the limit of %d names; a name should stand for an engine, not for a user or a query",
			name, schema.MaxEngines)
	}
	name = strings.Clone(name) // it may be a slice of a whole request
	r := newRecord(s, name)
	s.byName[name] = r
	s.records = append(s.records, r)
	return r, nil
}

func (s *Source) list() []*Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records
}

// Totals yields the name and lifetime totals of each engine. A row is valid until the next.
func (s *Source) Totals(yield func(string, *schema.Row) bool) {
	var t totals
	for _, r := range s.list() {
		if t = r.snapshot(); !yield(r.name, &t.counts) {
			return
		}
	}
}
