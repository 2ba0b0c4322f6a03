// Package exporter keeps exact daily stats of each engine in Valkey, and can
// forward all metrics to another exporter, such as OTLP.
//
// Create an [Exporter] with [New], register [NewReader] with the meter provider,
// and shut the provider down before the process exits.
//
// The exporter sends running totals and Valkey works out the difference, so
// outages, lost replies and failovers neither lose a call nor count it twice.
// A process that is killed loses what it had not yet written: one interval's
// calls, while Valkey is reachable.
package exporter

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"golang.org/x/time/rate"

	"github.com/otelsearch/otelsearch/internal/arg"
	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/store"
	"github.com/otelsearch/otelsearch/internal/valkeyconn"
	"github.com/otelsearch/otelsearch/internal/writer"
)

// An UnwrittenError is what ForceFlush and Shutdown return when Valkey has not
// acknowledged every call. Its Calls field says how many are missing. After
// ForceFlush they are still in memory, and will be sent again.
type UnwrittenError = writer.UnwrittenError

// An Exporter is an [sdkmetric.Exporter] that writes to Valkey in the
// background. It serves one reader, and is safe for concurrent use.
type Exporter struct {
	layout  store.Layout
	writer  *writer.Writer // nil without Valkey
	forward *forwarder     // nil without WithForward
	closed  atomic.Bool

	mu      sync.Mutex // guards what follows, which is for Export alone
	mapper  mapper
	mapping lastingError
}

var _ sdkmetric.Exporter = (*Exporter)(nil)

// New returns an Exporter. It never waits for Valkey, and fails only on a bad
// option.
func New(opts ...Option) (*Exporter, error) {
	c, err := newConfig(opts)
	var conn *valkeyconn.Conn
	if err == nil {
		conn, err = c.valkey.Conn()
	}
	if err != nil {
		return nil, fmt.Errorf("otelsearch: %w", err)
	}

	e := &Exporter{layout: c.layout, mapper: mapper{engines: map[store.Stream]*assembly{}}}
	if conn != nil {
		e.writer = writer.New(store.Store{Conn: conn, Layout: c.layout}, c.log)
	} else {
		c.log.Info("otelsearch: daily stats are not stored; set VALKEY_URL to store them")
	}
	if !arg.IsNil(c.next) {
		e.forward = newForwarder(c.next)
	}
	return e, nil
}

// Temporality implements [sdkmetric.Exporter].
func (e *Exporter) Temporality(kind sdkmetric.InstrumentKind) metricdata.Temporality {
	if e.forward == nil {
		return metricdata.CumulativeTemporality
	}
	return e.forward.temporality(kind)
}

// Aggregation implements [sdkmetric.Exporter]. Without [WithForward], it drops the
// kinds of instrument that the stats do not use.
func (e *Exporter) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	switch {
	case e.forward != nil:
		return e.forward.next.Aggregation(kind)
	case ours(kind):
		return sdkmetric.DefaultAggregationSelector(kind)
	default: // nobody would read it, so other libraries need not pay for it
		return sdkmetric.AggregationDrop{}
	}
}

// ours reports whether one of our instruments is of that kind.
func ours(kind sdkmetric.InstrumentKind) bool {
	return kind == sdkmetric.InstrumentKindObservableCounter || kind == sdkmetric.InstrumentKindObservableGauge ||
		kind == sdkmetric.InstrumentKindHistogram
}

// Export takes a collection, or a part of one, from a stock reader. It waits
// neither for Valkey nor for the next exporter.
func (e *Exporter) Export(_ context.Context, rm *metricdata.ResourceMetrics) error {
	if e.closed.Load() {
		return sdkmetric.ErrExporterShutdown
	}
	if e.writer != nil {
		e.mu.Lock()
		now := time.Now()
		for _, sm := range rm.ScopeMetrics {
			if id := text(&sm.Scope.Attributes, schema.WriterKey); sm.Scope.Name == schema.Scope && id != "" {
				e.mapper.add(id, sm.Metrics)
				record.PublishHealth(id, e.writer.Health)
			}
		}
		for id, a := range e.mapper.engines {
			if a.whole() {
				e.writer.Observe(now, id, &a.totals)
			}
		}
		e.mapping.report(e.mapper.problem)
		e.mu.Unlock()
		e.writer.Send()
	}
	if e.forward != nil {
		e.forward.add(rm)
		e.forward.sendSoon()
	}
	return nil
}

// ForceFlush waits until Valkey and the next exporter have what has been
// collected, or have failed. See [UnwrittenError].
func (e *Exporter) ForceFlush(ctx context.Context) error {
	if e.closed.Load() {
		return nil
	}
	return e.both(ctx, (*writer.Writer).Flush, (*forwarder).flush)
}

// Shutdown flushes for the last time, and stops the exporter's goroutines. While
// Valkey is away it keeps trying: for four fifths of the time that ctx's deadline
// leaves, or about 2s without one. If ctx has already ended, it still tries for
// most of a second. See [UnwrittenError].
//
// Three goroutines can outlive it: a stuck callback, a stuck request of a client
// from [WithClient], and for a few seconds valkey-go's refresh of a cluster's topology.
func (e *Exporter) Shutdown(ctx context.Context) error {
	if e.closed.Swap(true) {
		return sdkmetric.ErrExporterShutdown
	}
	ctx, cancel := lastChance(ctx)
	defer cancel()
	return e.both(ctx, (*writer.Writer).Close, (*forwarder).shutdown)
}

// both runs the writer's step and the forwarder's at once, so that a hung one
// cannot use up the other's time.
func (e *Exporter) both(ctx context.Context,
	write func(*writer.Writer, context.Context) error, forward func(*forwarder, context.Context) error,
) error {
	var errMapping, errWrite, errForward error
	var wg sync.WaitGroup
	if e.forward != nil {
		wg.Go(func() { errForward = forward(e.forward, ctx) })
	}
	if e.writer != nil {
		e.mu.Lock()
		errMapping = e.mapper.problem
		e.mu.Unlock()
		errWrite = write(e.writer, ctx)
	}
	wg.Wait()
	return errors.Join(errWrite, errMapping, errForward)
}

// lastChance replaces a context that has ended, as one from signal.NotifyContext
// has by the time a server shuts down.
func lastChance(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Err() == nil {
		return ctx, func() {}
	}
	return context.WithTimeout(context.WithoutCancel(ctx), time.Second)
}

// A lastingError reports a problem through otel.Handle when it begins or
// changes, and at most once a minute. It is not safe for concurrent use.
type lastingError struct {
	last  string
	pacer rate.Sometimes
}

func (l *lastingError) report(err error) {
	if err == nil {
		l.last = ""
	} else if err.Error() != l.last {
		l.pacer.Interval = time.Minute
		l.pacer.Do(func() {
			l.last = err.Error()
			otel.Handle(err)
		})
	}
}
