package record

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
)

// Discovery is how exporter.NewReader finds the Source of its meter provider, which
// the SDK never names to a reader. It takes two steps:
//
//  1. The SDK consults the reader whenever its provider creates an instrument. The
//     reader then calls Candidates, for the sources that are creating instruments.
//  2. A candidate may belong to another provider that is being set up at the same
//     time. So the reader runs one collection under Discover, which reaches only
//     the callbacks of its own provider's sources.
//
// exporter/discovery.go has the reader's side.

// Candidates returns the sources that may own an instrument that the SDK is
// creating now. The SDK tells a reader only the instrument's kind.
func Candidates() (candidates []*Source) {
	for s := range living {
		if s.creating.Load() || s.AwaitsGlobalProvider() {
			candidates = append(candidates, s)
		}
	}
	return candidates
}

// Expect notes that a reader is going to look for the source.
func (s *Source) Expect() { s.expected.Store(true) }

// placeholder is OTel's global provider until otel.SetMeterProvider is called,
// which creates the placeholder's instruments again in the real provider.
var placeholder = otel.GetMeterProvider()

// AwaitsGlobalProvider reports whether the source belongs to the global provider,
// and otel.SetMeterProvider has not yet finished.
func (s *Source) AwaitsGlobalProvider() bool {
	return s.onPlaceholder && same(otel.GetMeterProvider(), placeholder)
}

type foundKey struct{}

// Discover returns the context for a collection that only finds sources. Each
// source that the collection reaches calls found, and observes no values.
func Discover(ctx context.Context, found func(*Source)) context.Context {
	return context.WithValue(ctx, foundKey{}, found)
}

// announce runs in every collection, and reports whether ctx came from Discover.
func (s *Source) announce(ctx context.Context) bool {
	s.collected.Store(true)
	found, discovering := ctx.Value(foundKey{}).(func(*Source))
	if discovering {
		found(s)
	}
	return discovering
}

// announcing gives a counter a callback that calls announce. The SDK runs such
// callbacks before any from RegisterCallback, where another library's may be stuck.
// Every counter gets one, in case a view drops some.
func (s *Source) announcing() metric.Int64ObservableCounterOption {
	return metric.WithInt64Callback(func(ctx context.Context, _ metric.Int64Observer) error {
		s.announce(ctx)
		return nil
	})
}

// Unread reports whether some source has counted calls that no reader has
// collected, which suggests a mistake in the setup. It ignores no-op providers.
// It also ignores sources whose reader may yet collect, unless strict is set.
func Unread(ctx context.Context, strict bool) bool {
	return find(func(s *Source) bool {
		if _, off := s.meter.(noop.Meter); off || s.collected.Load() {
			return false
		}
		expected := s.expected.Load() && !s.AwaitsGlobalProvider()
		return slices.ContainsFunc(s.list(), func(r *Record) bool {
			return r.version() > 0 && (strict || !expected && !r.duration.Enabled(ctx))
		})
	}) != nil
}
