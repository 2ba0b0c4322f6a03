package exporter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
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
	// collectTimeout is how long a collection may take, other libraries' callbacks included.
	collectTimeout = 10 * time.Second
	// lastCall is how long before midnight a day's last collection is due.
	lastCall = 50 * time.Millisecond
)

var (
	errStuck = errors.New("otelsearch: collecting metrics took too long; an observable callback may be stuck")
	errStray = errors.New("otelsearch: searches are being counted, but none reaches this exporter; " +
		"pass its provider to otel.SetMeterProvider or otelsearch.WithMeterProvider, and check that no view drops every instrument")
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
// goes on when another library's callback fails or hangs, has room for every
// engine, and makes a last collection even if Shutdown's context has ended.
//
// The exporter given to [WithForward] keeps OTel's standard cadence of 60s, or
// OTEL_METRIC_EXPORT_INTERVAL. It also gets the collections made at the end of
// the day, by ForceFlush and by Shutdown.
func NewReader(e *Exporter, opts ...ReaderOption) sdkmetric.Reader {
	r := &reader{
		ManualReader: sdkmetric.NewManualReader(
			sdkmetric.WithTemporalitySelector(e.Temporality),
			sdkmetric.WithAggregationSelector(e.Aggregation),
			sdkmetric.WithCardinalityLimitSelector(cardinalityLimit),
		),
		exporter: e, interval: defaultInterval, collecting: make(chan struct{}, 1),
	}
	r.life, r.stop = context.WithCancel(context.Background())
	for _, opt := range opts {
		opt(r)
	}
	if e.forward != nil {
		e.forward.collectWith(func() { _ = r.collect(r.life, collectTimeout, time.Time{}, true) })
	}
	if e.forward != nil || e.writer != nil {
		r.running.Go(r.run)
	}
	return r
}

// cardinalityLimit makes room for every engine in the kinds of instrument that
// we use. The SDK has no limit for a single instrument.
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

	life    context.Context // ends when Shutdown begins
	stop    context.CancelFunc
	running sync.WaitGroup
	closed  atomic.Bool
	busy    atomic.Bool // with an interim collection
	stuck   record.Throttle

	collecting chan struct{} // held for the length of a collection; guards the rest
	connected  bool          // some collection had our instruments
	callbacks  once
	wiring     once
}

// run keeps time. It never waits for a collection, which any library can hold up.
func (r *reader) run() {
	tick := time.NewTicker(r.interval)
	defer tick.Stop()
	for dayEnd := r.dayEndAfter(time.Now()); ; {
		select {
		case <-r.life.Done():
			return
		case <-tick.C:
		// Timers do not follow the wall clock, so look at it now and then.
		case <-time.After(min(time.Until(dayEnd), time.Hour)):
			if time.Now().Before(dayEnd) {
				continue
			}
		}
		now := time.Now()
		if late := now.Sub(dayEnd); late >= 0 && late <= max(r.interval, time.Second) {
			// Dated as due: even if it comes late, most of its calls are the old day's.
			at := r.exporter.snapshot(dayEnd)
			r.running.Go(func() {
				if r.collect(r.life, collectTimeout, at, true) == nil && r.exporter.forward != nil {
					r.exporter.forward.sendSoon()
				}
			})
		} else if r.exporter.writer != nil {
			r.interim(r.exporter.snapshot(now))
		}
		dayEnd = r.dayEndAfter(now)
	}
}

// interim makes a collection for Valkey alone. The snapshot before it goes in
// the same write, unless the collection is slow.
func (r *reader) interim(at time.Time) {
	if r.busy.Swap(true) {
		r.exporter.writer.Send()
		return
	}
	r.running.Go(func() {
		defer r.busy.Store(false)
		defer time.AfterFunc(time.Second, r.exporter.writer.Send).Stop()
		_ = r.collect(r.life, collectTimeout, at, false)
	})
}

func (r *reader) dayEndAfter(t time.Time) time.Time {
	return r.exporter.layout.NextDay(t.Add(lastCall)).Add(-lastCall)
}

// collect passes one collection to the exporter, dated at or, if that is zero,
// when it ends. Callbacks are asked to stop after half of the time, and left
// behind after all of it.
func (r *reader) collect(ctx context.Context, timeout time.Duration, at time.Time, forwarding bool) error {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case r.collecting <- struct{}{}:
		done := make(chan error, 1)
		go func() {
			defer func() { <-r.collecting }()
			ctx, cancel := context.WithTimeout(ctx, timeout/2)
			defer cancel()
			done <- r.collectLocked(ctx, at, forwarding)
		}()
		select {
		case err := <-done:
			return err
		case <-waiting.Done():
		}
	case <-waiting.Done():
	}
	if ctx.Err() == nil && r.stuck.Allow() {
		otel.Handle(errStuck)
	}
	return errStuck
}

func (r *reader) collectLocked(ctx context.Context, at time.Time, forwarding bool) error {
	stray := !r.connected && record.Unobserved()
	// Not reused: the SDK reserves kilobytes for each point's exemplars.
	var data metricdata.ResourceMetrics
	err := r.Collect(ctx, &data)
	if data.Resource == nil { // set whenever it collected, even if a callback failed
		return err
	}
	if at.IsZero() {
		at = time.Now()
	}
	r.exporter.store(&data, at)
	if r.exporter.forward != nil {
		r.exporter.forward.add(&data, forwarding)
	}

	r.callbacks.report(err)
	r.connected = r.connected || slices.ContainsFunc(data.ScopeMetrics, func(sm metricdata.ScopeMetrics) bool { return sm.Scope.Name == schema.Scope })
	if stray && !r.connected {
		r.wiring.report(errStray)
	}
	return nil
}

// collectNow collects even if ctx has ended, so that a flush can say how many
// calls are unwritten. It leaves half of the caller's time for writing them,
// unless this collection is the only way to learn of them.
func (r *reader) collectNow(ctx context.Context) error {
	ctx, cancel := lastChance(ctx)
	defer cancel()
	at, timeout := r.exporter.snapshot(time.Now()), collectTimeout
	if deadline, ok := ctx.Deadline(); ok && (at.IsZero() || r.exporter.writer == nil) {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	err := r.collect(context.WithoutCancel(ctx), timeout, at, true)
	if at.IsZero() && r.exporter.forward == nil {
		return nil // the snapshot had every call
	}
	return err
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
	r.running.Wait()
	err := r.collectNow(ctx)
	if errors.Is(err, sdkmetric.ErrReaderNotRegistered) {
		err = nil
	}
	return errors.Join(err, r.ManualReader.Shutdown(ctx), r.exporter.Shutdown(ctx))
}
