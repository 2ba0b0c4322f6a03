package record

import (
	"context"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
)

// A reader is built before its provider, and the SDK never tells it which
// provider that is. This file is how a reader finds the provider's source.

type foundKey struct{}

// Discover returns the context for a collection whose only purpose is to find
// sources. Each one that it reaches is passed to found, and observes nothing.
func Discover(ctx context.Context, found func(*Source)) context.Context {
	return context.WithValue(ctx, foundKey{}, found)
}

// announce is called in every collection. It reports whether that is one of Discover's.
func (s *Source) announce(ctx context.Context) bool {
	s.collected.Store(true)
	found, discovering := ctx.Value(foundKey{}).(func(*Source))
	if discovering {
		found(s)
	}
	return discovering
}

// announcing makes a counter announce its source. Every counter does, in case a
// view drops some. The SDK runs an instrument's own callback before all those
// from RegisterCallback, which may be stuck.
func (s *Source) announcing() metric.Int64ObservableCounterOption {
	return metric.WithInt64Callback(func(ctx context.Context, _ metric.Int64Observer) error {
		s.announce(ctx)
		return nil
	})
}

var (
	// placeholder is the global provider until otel.SetMeterProvider, which then
	// creates the placeholder's instruments again in the real one.
	placeholder   = otel.GetMeterProvider()
	onPlaceholder atomic.Bool
	creating      atomic.Int32
)

func markCreating(provider metric.MeterProvider) (done func()) {
	if same(provider, placeholder) {
		onPlaceholder.Store(true)
	}
	creating.Add(1)
	return func() { creating.Add(-1) }
}

// MayBeCreating reports whether an instrument that the SDK is creating just now
// can be a source's. The SDK tells a reader only an instrument's kind.
func MayBeCreating() bool {
	return creating.Load() > 0 || onPlaceholder.Load() && same(otel.GetMeterProvider(), placeholder)
}

// Unread reports whether some source has counted calls that no reader has ever
// collected. A provider that is meant to do nothing does not count. Unless
// suspicious is set, neither does one with a reader that may yet collect.
func Unread(ctx context.Context, suspicious bool) bool {
	sourcesMu.Lock()
	defer sourcesMu.Unlock()
	return find(func(s *Source) bool {
		if _, off := s.meter.(noop.Meter); off || s.collected.Load() {
			return false
		}
		return slices.ContainsFunc(s.list(), func(r *Record) bool {
			return r.version() > 0 && (suspicious || !r.duration.Enabled(ctx))
		})
	}) != nil
}
