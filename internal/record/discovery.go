package record

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
)

// A reader is built before its provider, and the SDK never tells it which
// provider that is. This file is how a reader finds the provider's source;
// exporter/discovery.go has the reader's side.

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

// placeholder is the global provider until otel.SetMeterProvider, which then
// creates the placeholder's instruments again in the real one.
var placeholder = otel.GetMeterProvider()

// AwaitsGlobalProvider reports whether the source counts for the global provider,
// and otel.SetMeterProvider has yet to finish setting one.
func (s *Source) AwaitsGlobalProvider() bool {
	return s.onPlaceholder && same(otel.GetMeterProvider(), placeholder)
}

// Creating returns the sources to which an instrument that the SDK is creating just
// now can belong. The SDK tells a reader only the instrument's kind.
func Creating() (creating []*Source) {
	for s := range living {
		if s.creating.Load() || s.AwaitsGlobalProvider() {
			creating = append(creating, s)
		}
	}
	return creating
}

// Expect notes that a reader is going to look for the source.
func (s *Source) Expect() { s.expected.Store(true) }

// Unread reports whether some source has counted calls that no reader has ever
// collected. A provider that is meant to do nothing does not count. Unless
// suspicious is set, neither does one with a reader that may yet collect.
func Unread(ctx context.Context, suspicious bool) bool {
	return find(func(s *Source) bool {
		if _, off := s.meter.(noop.Meter); off || s.collected.Load() {
			return false
		}
		expected := s.expected.Load() && !s.AwaitsGlobalProvider()
		return slices.ContainsFunc(s.list(), func(r *Record) bool {
			return r.version() > 0 && (suspicious || !expected && !r.duration.Enabled(ctx))
		})
	}) != nil
}
