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
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
)

const (
	defaultInterval = 5 * time.Second
	// discoveryPatience is how long a periodic reading waits for the provider's source to be found.
	discoveryPatience = time.Second
	// collectTimeout is how long a collection may take, other libraries' callbacks included.
	collectTimeout = 10 * time.Second
	// readAhead is how long before the end of a minute, and so of a day, the totals
	// are read for the last time. It allows for a late timer.
	readAhead = 50 * time.Millisecond
)

var errStray = errors.New("otelsearch: searches are being counted, but none reaches this exporter; " +
	"pass its provider to otel.SetMeterProvider or otelsearch.WithMeterProvider, and check that no view drops search.engine.calls")

// A ReaderOption configures [NewReader].
type ReaderOption func(*reader)

// WithInterval sets how often totals are written to Valkey, and so how much a
// killed process can lose. The default is 5s; it must be positive.
func WithInterval(d time.Duration) ReaderOption { return func(r *reader) { r.interval = d } }

// WithProducer adds a source of metrics from outside the provider, such as the
// Go runtime's or a bridge's, as [sdkmetric.WithProducer] does for a stock
// reader. Its metrics go to the exporter given to [WithForward].
func WithProducer(p sdkmetric.Producer) ReaderOption {
	return func(r *reader) { r.external = append(r.external, p) }
}

// NewReader returns the reader to register with a meter provider. Unlike
// [sdkmetric.NewPeriodicReader], it reads the engines' totals without an SDK
// collection, so that no view, series limit or other library's callback can
// affect the stats. It also reads them at the end of each minute and day, and on
// Shutdown even if the context has ended.
//
// The exporter given to [WithForward] keeps OTel's standard cadence of 60s, or
// OTEL_METRIC_EXPORT_INTERVAL. It also gets collections at the end of the day,
// on ForceFlush and on Shutdown.
//
// NewReader panics if e or an option is nil, or a value is out of range.
func NewReader(e *Exporter, opts ...ReaderOption) sdkmetric.Reader {
	r := &reader{
		exporter: e, interval: defaultInterval, finder: record.NewFinder(),
		collecting: semaphore.NewWeighted(1), stuck: rate.Sometimes{Interval: time.Minute},
	}
	if err := r.configure(opts); err != nil {
		panic(fmt.Errorf("otelsearch: NewReader: %w", err))
	}
	r.ManualReader = sdkmetric.NewManualReader(
		sdkmetric.WithTemporalitySelector(e.Temporality),
		sdkmetric.WithAggregationSelector(r.selectAggregation),
		sdkmetric.WithCardinalityLimitSelector(r.selectLimit),
	)
	r.life, r.stop = context.WithCancel(context.Background())
	if e.forward != nil {
		e.forward.collect.Store(new(func() { _ = r.collect(r.life, collectTimeout, true) }))
	}
	if e.forward != nil || e.writer != nil {
		r.running.Go(r.run)
	}
	return r
}

// A reader drives a ManualReader, and is not a PeriodicReader, for the reasons
// given at [forwarder].
type reader struct {
	*sdkmetric.ManualReader
	exporter *Exporter
	interval time.Duration
	external []sdkmetric.Producer
	finder   *record.Finder
	stray    sync.Once

	life    context.Context // ends when Shutdown begins
	stop    context.CancelFunc
	running sync.WaitGroup
	closed  atomic.Bool

	collecting *semaphore.Weighted // held for the length of a collection
	callbacks  lastingError        // guarded by collecting
	stuck      rate.Sometimes
}

func (r *reader) configure(opts []ReaderOption) error {
	switch err := arg.Apply(r, opts); {
	case err != nil:
		return err
	case r.exporter == nil:
		return errors.New("the exporter is nil")
	case slices.ContainsFunc(r.external, arg.IsNil):
		return errors.New("a producer is nil")
	case r.interval <= 0:
		return fmt.Errorf("interval %v is not positive", r.interval)
	}
	return nil
}

// selectAggregation is called as each instrument is created. Without forwarding
// nobody reads the SDK's aggregates, so instruments are dropped and cost nothing.
// Only our observable ones stay, since discovery needs their callbacks.
func (r *reader) selectAggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	needed := r.exporter.writer != nil && ours(kind) && kind != sdkmetric.InstrumentKindHistogram && r.finder.Nominate()
	switch {
	case r.exporter.forward != nil:
		return r.exporter.Aggregation(kind)
	case needed:
		return sdkmetric.AggregationDefault{}
	default:
		return sdkmetric.AggregationDrop{}
	}
}

// selectLimit raises our instruments' cardinality limit, so that every engine is
// forwarded. Other libraries' instruments keep the provider's limit.
func (r *reader) selectLimit(kind sdkmetric.InstrumentKind) (limit int, fallback bool) {
	return schema.SeriesLimit, r.exporter.forward == nil || !ours(kind) || !r.finder.Nominate()
}

// run reads the totals and has them written every interval. It also reads them
// as each minute ends, so that calls count in the minute, hour and day in which
// they were made.
func (r *reader) run() {
	tick := time.NewTicker(r.interval)
	defer tick.Stop()
	for due := r.minuteEndAfter(time.Now()); ; {
		send := false
		select {
		case <-r.life.Done():
			return
		case <-tick.C:
			send = true
		case <-time.After(min(time.Until(due), time.Minute)): // longer if the clock was set back
		}

		now := time.Now()
		at := now
		if late := now.Sub(due); late >= 0 && late <= max(r.interval, time.Second) {
			at = due // most of the calls are still the old minute's
		}
		_ = r.store(r.life, at, discoveryPatience)
		dayEnded := !now.Before(due) && r.exporter.layout.Day(due.Add(readAhead)).Equal(due.Add(readAhead))
		if w := r.exporter.writer; w != nil && (send || dayEnded) {
			w.Send()
		}
		if r.exporter.forward != nil && dayEnded { // so that a Collector too knows where the day ended
			r.running.Go(func() { _ = r.collectAndSend(r.life) })
		}
		due = r.minuteEndAfter(now)
	}
}

// minuteEndAfter returns the first time after t at which a minute's last reading is due.
func (r *reader) minuteEndAfter(t time.Time) time.Time {
	t = t.Add(readAhead)
	day := r.exporter.layout.Day(t)
	return day.Add(t.Sub(day).Truncate(time.Minute) + time.Minute - readAhead)
}

// store hands the writer every engine's totals, dated at. It waits at most for
// patience, and only while the provider's source has yet to be found.
func (r *reader) store(ctx context.Context, at time.Time, patience time.Duration) error {
	w := r.exporter.writer
	if w == nil {
		return nil
	}
	err := r.finder.Find(ctx, patience, r.collectToFind)
	if r.finder.Stray(ctx) {
		r.stray.Do(func() { otel.Handle(errStray) })
	}
	for _, source := range r.finder.Found() {
		for name, totals := range source.Totals {
			w.Observe(at, store.Stream{Writer: source.WriterID, Engine: name}, totals)
		}
		record.PublishHealth(source.WriterID, w.Health)
	}
	return err
}

// collectToFind runs the finder's collection. That resets delta instruments, so
// their values must be forwarded.
func (r *reader) collectToFind(ctx context.Context) error {
	if f := r.exporter.forward; f != nil && f.takesDeltas() {
		return r.collectAndSend(ctx)
	}
	return r.collect(ctx, collectTimeout, false)
}

// collectAndSend forwards a collection out of turn.
func (r *reader) collectAndSend(ctx context.Context) error {
	defer r.exporter.forward.sendSoon()
	return r.collect(ctx, collectTimeout, true)
}

// collect runs an SDK collection and, if forward is set, queues it for the next
// exporter. The callbacks' context ends after half of the timeout. A callback that
// ignores its context is abandoned after the whole timeout.
func (r *reader) collect(ctx context.Context, timeout time.Duration, forward bool) error {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	done := make(chan error, 1)
	if r.collecting.Acquire(waiting, 1) == nil {
		go func() {
			defer r.collecting.Release(1)
			ctx, cancel := context.WithTimeout(ctx, timeout/2)
			defer cancel()
			done <- r.collectLocked(ctx, forward)
		}()
	}
	select {
	case err := <-done:
		return err
	case <-waiting.Done():
		if ctx.Err() == nil {
			r.stuck.Do(func() { otel.Handle(record.ErrStuck) })
		}
		return record.ErrStuck
	}
}

func (r *reader) collectLocked(ctx context.Context, forward bool) error {
	// Not reused: the SDK reserves kilobytes for each point's exemplars.
	var data metricdata.ResourceMetrics
	err := r.Collect(ctx, &data)
	if data.Resource == nil { // set whenever it collected, even if a callback failed
		return err
	}
	if forward {
		// Called here because the SDK would skip them after a callback's error.
		for _, p := range r.external {
			scopes, errProducer := p.Produce(ctx)
			data.ScopeMetrics, err = append(data.ScopeMetrics, scopes...), errors.Join(err, errProducer)
		}
		r.exporter.forward.add(&data)
	}
	r.callbacks.report(err)
	return nil
}

// readAll reads the totals and collects what is forwarded. It does so even if ctx
// has ended, so that a flush can say how many calls are unwritten, and leaves
// half of the caller's time for sending.
func (r *reader) readAll(ctx context.Context) error {
	ctx, cancel := lastChance(ctx)
	defer cancel()
	timeout := collectTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx = context.WithoutCancel(ctx)

	err := r.store(ctx, time.Now(), timeout)
	if r.exporter.forward != nil && err == nil {
		err = r.collect(ctx, timeout, true)
	}
	return err
}

// ForceFlush reads the totals, and then flushes the exporter.
func (r *reader) ForceFlush(ctx context.Context) error {
	if r.closed.Load() {
		return sdkmetric.ErrReaderShutdown
	}
	return errors.Join(r.readAll(ctx), r.exporter.ForceFlush(ctx))
}

// Shutdown reads the totals for the last time, and shuts the exporter down.
func (r *reader) Shutdown(ctx context.Context) error {
	if r.closed.Swap(true) {
		return sdkmetric.ErrReaderShutdown
	}
	r.stop()
	r.running.Wait()
	err := r.readAll(ctx)
	if errors.Is(err, sdkmetric.ErrReaderNotRegistered) {
		err = nil
	}
	return errors.Join(err, r.ManualReader.Shutdown(ctx), r.exporter.Shutdown(ctx))
}
