package exporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	"golang.org/x/time/rate"
)

// A forwarder passes collections on to the next exporter. The sending is left to a
// PeriodicReader that has the forwarder as its only producer, so the interval,
// timeout and batch size are those of OTel and its environment variables.
//
// That PeriodicReader cannot simply be registered with the user's provider, and
// take the place of the forwarder, the queue and the differ. It would:
//
//   - discard a whole collection, deltas included, if any library's callback fails;
//   - make no last collection if Shutdown's context has ended;
//   - wait in Shutdown, past the deadline, for a callback that is stuck.
//
// TestPeriodicReaderCannotReplaceTheForwarder fails once the SDK mends any of these.
//
// NewReader collects when the sender asks, so while the next exporter hangs the SDK
// goes on aggregating. A stock reader keeps collecting, so its data waits in the queue.
type forwarder struct {
	next     sdkmetric.Exporter
	sender   *sdkmetric.MeterProvider
	resource atomic.Pointer[resource.Resource]
	queue    queue
	overflow rate.Sometimes
	collect  atomic.Pointer[func()] // adds a collection to the queue; nil under a stock reader

	// Both are nil unless next wants observable counters as deltas. Only the sender uses them.
	ints   differ[int64]
	floats differ[float64]

	soon    chan struct{} // see sendSoon
	stop    context.CancelFunc
	running sync.WaitGroup
}

func newForwarder(next sdkmetric.Exporter) *forwarder {
	ctx, stop := context.WithCancel(context.Background())
	f := &forwarder{next: next, overflow: rate.Sometimes{Interval: time.Minute}, soon: make(chan struct{}, 1), stop: stop}
	// Metric data does not say whether a sum is observable, so the differ converts
	// every cumulative one. That is right only if next wants both kinds as deltas.
	if next.Temporality(sdkmetric.InstrumentKindObservableCounter) == metricdata.DeltaTemporality &&
		next.Temporality(sdkmetric.InstrumentKindCounter) == metricdata.DeltaTemporality {
		f.ints, f.floats = differ[int64]{}, differ[float64]{}
	}
	f.sender = sdkmetric.NewMeterProvider(sdkmetric.WithResource(resource.Empty()),
		sdkmetric.WithReader(sdkmetric.NewPeriodicReader(outlet{next, f}, sdkmetric.WithProducer(f))))
	f.running.Go(func() { f.run(ctx) })
	return f
}

// temporality keeps our counters cumulative, so that a collection which a stock
// reader discards loses no calls.
func (f *forwarder) temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	if kind == sdkmetric.InstrumentKindObservableCounter && f.ints != nil {
		return metricdata.CumulativeTemporality
	}
	return f.next.Temporality(kind)
}

// takesDeltas reports whether a collection resets some instruments.
func (f *forwarder) takesDeltas() bool {
	for kind := sdkmetric.InstrumentKindCounter; kind <= sdkmetric.InstrumentKindGauge; kind++ {
		if f.temporality(kind) == metricdata.DeltaTemporality {
			return true
		}
	}
	return false
}

var errQueueFull = errors.New("the next exporter is so far behind that the oldest collections are being dropped")

// add queues a copy of rm.
func (f *forwarder) add(rm *metricdata.ResourceMetrics) {
	f.resource.Store(rm.Resource)
	if dropped := f.queue.push(rm.ScopeMetrics); dropped {
		f.overflow.Do(func() { otel.Handle(forwardError(errQueueFull)) })
	}
}

// Produce implements sdkmetric.Producer for the sender.
func (f *forwarder) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	if collect := f.collect.Load(); collect != nil && f.queue.len() == 0 {
		(*collect)()
	}
	scopes := f.queue.pop()
	if f.ints != nil {
		f.ints.toDeltas(scopes)
		f.floats.toDeltas(scopes)
	}
	return scopes, nil
}

// sendSoon sends what is queued without waiting for the sender's next turn.
func (f *forwarder) sendSoon() {
	select {
	case f.soon <- struct{}{}:
	default:
	}
}

func (f *forwarder) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.soon:
			if f.queue.len() == 0 {
				continue
			}
			if err := f.flush(ctx); err != nil && ctx.Err() == nil {
				otel.Handle(err)
			}
		}
	}
}

// flush sends the collections that are queued now, and flushes the next exporter.
func (f *forwarder) flush(ctx context.Context) error {
	err := f.sender.ForceFlush(ctx)
	for n := f.queue.len(); n > 0 && f.queue.len() > 0 && ctx.Err() == nil; n-- {
		err = cmp.Or(f.sender.ForceFlush(ctx), err)
	}
	return forwardError(err)
}

func (f *forwarder) shutdown(ctx context.Context) error {
	f.stop()
	f.running.Wait()
	// The sender's Shutdown would cancel an export under way, and lose its data.
	return cmp.Or(f.flush(ctx), forwardError(f.sender.Shutdown(ctx)))
}

func forwardError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("otelsearch: forwarding metrics: %w", err)
}

// An outlet restores the user's resource, in place of the sender's empty one.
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
