package exporter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
)

const (
	defaultInterval = 5 * time.Second
	// collectTimeout is how long other libraries' callbacks may hold up the stats.
	collectTimeout = 5 * time.Second
	// lastCall is how long before midnight a day's last collection is due.
	lastCall = 50 * time.Millisecond
)

// A ReaderOption configures [NewReader].
type ReaderOption func(*reader)

// WithInterval sets how often totals are written to Valkey, and so how much a
// killed process can lose. The default is 5s; it must be positive.
func WithInterval(d time.Duration) ReaderOption {
	return func(r *reader) {
		if d <= 0 {
			otel.Handle(fmt.Errorf("otelsearch: interval %v is not positive; using %v", d, r.interval))
			return
		}
		r.interval = d
	}
}

// NewReader returns the reader to register with a meter provider. Unlike
// [sdkmetric.NewPeriodicReader], it collects once more just before midnight,
// keeps a collection when another library's callback fails, has room for every
// engine, and makes a last collection even if Shutdown's context has ended.
//
// The exporter given to [WithForward] keeps OTel's standard cadence of 60s, or
// OTEL_METRIC_EXPORT_INTERVAL. It also gets the collections made at the end of
// the day, by ForceFlush and by Shutdown.
func NewReader(e *Exporter, opts ...ReaderOption) sdkmetric.Reader {
	ctx, stop := context.WithCancel(context.Background())
	r := &reader{
		ManualReader: sdkmetric.NewManualReader(
			sdkmetric.WithTemporalitySelector(e.Temporality),
			sdkmetric.WithAggregationSelector(e.Aggregation),
			sdkmetric.WithCardinalityLimitSelector(cardinalityLimit),
		),
		exporter: e, interval: defaultInterval,
		collecting: make(chan struct{}, 1), stop: stop, done: make(chan struct{}),
	}
	for _, opt := range opts {
		opt(r)
	}
	if e.forward != nil {
		e.forward.collectWith(func(ctx context.Context) { _ = r.collect(ctx, time.Time{}, true) })
	}
	go r.run(ctx)
	return r
}

// cardinalityLimit makes room for every engine in the kinds of instrument that
// we use, but still bounds other libraries' instruments.
func cardinalityLimit(kind sdkmetric.InstrumentKind) (limit int, fallback bool) {
	const overflowSeries = 1
	return schema.MaxEngines*int(schema.NumStatuses) + overflowSeries, !ours(kind)
}

func ours(kind sdkmetric.InstrumentKind) bool {
	return kind == sdkmetric.InstrumentKindObservableCounter || kind == sdkmetric.InstrumentKindObservableGauge ||
		kind == sdkmetric.InstrumentKindHistogram
}

type reader struct {
	*sdkmetric.ManualReader
	exporter *Exporter
	interval time.Duration

	stop   context.CancelFunc
	done   chan struct{}
	closed atomic.Bool

	collecting chan struct{} // held for the length of a collection
	connected  bool          // some collection had our instruments
	callbacks  once
	wiring     once
}

var errStray = errors.New("otelsearch: searches are being counted, but none reaches this exporter; " +
	"pass its provider to otel.SetMeterProvider or otelsearch.WithMeterProvider, and check that no view drops every instrument")

func (r *reader) run(ctx context.Context) {
	defer close(r.done)
	if r.exporter.writer == nil && r.exporter.forward == nil {
		return
	}
	tick := time.NewTicker(r.interval)
	defer tick.Stop()
	dayEnd := r.dayEndAfter(time.Now())
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		// Timers do not follow the wall clock, so look at it now and then.
		case <-time.After(min(time.Until(dayEnd), time.Hour)):
			if time.Now().Before(dayEnd) {
				continue
			}
		}
		now := time.Now()
		collectCtx, cancel := context.WithTimeout(ctx, collectTimeout)
		if late := now.Sub(dayEnd); late < 0 || late > max(r.interval, time.Second) {
			_ = r.collect(collectCtx, time.Time{}, false)
		} else if r.collect(collectCtx, dayEnd, true) == nil && r.exporter.forward != nil {
			// Dated as due: even if it came late, most of its calls are the old day's.
			r.exporter.forward.sendSoon()
		}
		cancel()
		dayEnd = r.dayEndAfter(now)
	}
}

func (r *reader) dayEndAfter(t time.Time) time.Time {
	return r.exporter.layout.NextDay(t.Add(lastCall)).Add(-lastCall)
}

// collect passes one collection to the exporter, dated at or else now. Unless
// it is for forwarding, the forwarder keeps only what the next will not repeat.
func (r *reader) collect(ctx context.Context, at time.Time, forwarding bool) error {
	select {
	case r.collecting <- struct{}{}:
		defer func() { <-r.collecting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if at.IsZero() {
		at = time.Now()
	}
	stray := !r.connected && record.Unobserved()
	// Not reused: the SDK reserves kilobytes for each point's exemplars.
	var data metricdata.ResourceMetrics
	err := r.Collect(ctx, &data)
	if data.Resource == nil { // set whenever it collected, even if a callback failed
		return err
	}
	r.callbacks.report(err)
	r.connected = r.connected || slices.ContainsFunc(data.ScopeMetrics, func(sm metricdata.ScopeMetrics) bool { return sm.Scope.Name == schema.Scope })
	if stray && !r.connected {
		r.wiring.report(errStray)
	}
	r.exporter.store(&data, at)
	if r.exporter.forward != nil {
		r.exporter.forward.add(&data, forwarding)
	}
	return nil
}

// collectNow collects even if ctx has ended, so that a flush can say how many
// calls are unwritten. It leaves half of the caller's time for writing them.
func (r *reader) collectNow(ctx context.Context) error {
	ctx, cancel := lastChance(ctx)
	defer cancel()
	timeout := collectTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, max(time.Until(deadline)/2, 100*time.Millisecond))
	}
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	return r.collect(ctx, time.Time{}, true)
}

// ForceFlush collects, and then flushes the exporter.
func (r *reader) ForceFlush(ctx context.Context) error {
	if r.closed.Load() {
		return sdkmetric.ErrReaderShutdown
	}
	return errors.Join(r.collectNow(ctx), r.exporter.ForceFlush(ctx))
}

// Shutdown collects for the last time, and shuts the exporter down.
func (r *reader) Shutdown(ctx context.Context) error {
	if r.closed.Swap(true) {
		return sdkmetric.ErrReaderShutdown
	}
	r.stop()
	err := r.collectNow(ctx)
	if errors.Is(err, sdkmetric.ErrReaderNotRegistered) {
		err = nil
	}
	if err == nil { // otherwise the loop may be stuck in a callback
		<-r.done
	}
	return errors.Join(err, r.ManualReader.Shutdown(ctx), r.exporter.Shutdown(ctx))
}
