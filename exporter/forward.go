package exporter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
)

// A forwarder passes collections on to the next exporter, at that exporter's
// pace. A stock PeriodicReader of its own does the sending, with the forwarder
// as its only source, so the cadence, timeout and batch size are exactly those
// of OTel and its environment variables.
type forwarder struct {
	next     sdkmetric.Exporter
	sender   *sdkmetric.MeterProvider
	resource atomic.Pointer[resource.Resource]

	soon chan struct{}
	stop context.CancelFunc
	done chan struct{}

	mu      sync.Mutex
	held    outbox
	ready   bool    // held has a whole collection
	collect func()  // makes one; nil under a stock reader
	differ  *differ // nil unless next wants observable counters as deltas
}

func newForwarder(next sdkmetric.Exporter) *forwarder {
	ctx, stop := context.WithCancel(context.Background())
	f := &forwarder{next: next, soon: make(chan struct{}, 1), stop: stop, done: make(chan struct{})}
	// Metric data does not say which kind of counter a sum came from, so this
	// works only if the other kind is never cumulative.
	if next.Temporality(sdkmetric.InstrumentKindObservableCounter) == metricdata.DeltaTemporality &&
		next.Temporality(sdkmetric.InstrumentKindCounter) == metricdata.DeltaTemporality {
		f.differ = newDiffer()
	}
	f.sender = sdkmetric.NewMeterProvider(sdkmetric.WithResource(resource.Empty()),
		sdkmetric.WithReader(sdkmetric.NewPeriodicReader(outlet{next, f}, sdkmetric.WithProducer(f))))
	go f.run(ctx)
	return f
}

// temporality keeps our counters cumulative, so that a collection which a stock
// reader discards loses no calls.
func (f *forwarder) temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	if kind == sdkmetric.InstrumentKindObservableCounter && f.differ != nil {
		return metricdata.CumulativeTemporality
	}
	return f.next.Temporality(kind)
}

func (f *forwarder) collectWith(collect func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.collect = collect
}

// add keeps a copy of all of rm, or only of what a later collection will not repeat.
func (f *forwarder) add(rm *metricdata.ResourceMetrics, all bool) {
	f.resource.Store(rm.Resource)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held.add(rm.ScopeMetrics, func(data metricdata.Aggregation) bool {
		return all || temporality(data, f.next.Temporality(sdkmetric.InstrumentKindGauge)) != metricdata.CumulativeTemporality
	})
	f.ready = f.ready || all
}

// Produce implements sdkmetric.Producer for the sender.
func (f *forwarder) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if collect := f.collect; collect != nil && !f.ready {
		f.mu.Unlock()
		collect()
		f.mu.Lock()
	}
	scopes := f.held
	f.held, f.ready = nil, false
	if f.differ != nil {
		f.differ.toDeltas(scopes)
	}
	return scopes, nil
}

// sendSoon sends what is held without waiting for the sender's next turn.
func (f *forwarder) sendSoon() {
	select {
	case f.soon <- struct{}{}:
	default:
	}
}

func (f *forwarder) run(ctx context.Context) {
	defer close(f.done)
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.soon:
			if err := f.flush(ctx); err != nil && ctx.Err() == nil {
				otel.Handle(err)
			}
		}
	}
}

func (f *forwarder) flush(ctx context.Context) error {
	return forwardError(f.sender.ForceFlush(ctx))
}

func (f *forwarder) shutdown(ctx context.Context) error {
	f.stop()
	<-f.done
	// The sender's Shutdown would cancel an export under way, and lose its data.
	return forwardError(errors.Join(f.sender.ForceFlush(ctx), f.sender.Shutdown(ctx)))
}

func forwardError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("otelsearch: forwarding metrics: %w", err)
}

// An outlet gives the sender's exports the resource that they came with.
type outlet struct {
	sdkmetric.Exporter
	forwarder *forwarder
}

func (o outlet) Export(ctx context.Context, rm *metricdata.ResourceMetrics) error {
	if len(rm.ScopeMetrics) == 0 {
		return nil
	}
	return o.Exporter.Export(ctx, &metricdata.ResourceMetrics{Resource: o.forwarder.resource.Load(), ScopeMetrics: rm.ScopeMetrics})
}
