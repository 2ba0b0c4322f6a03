package record

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/schema"
)

// ErrorTypeKey is OTel's attribute for the class of a failure.
const ErrorTypeKey = "error.type"

// createInstruments begins with the required counters, since a collection that
// is split into batches arrives in this order.
func (s *Source) createInstruments(provider metric.MeterProvider) error {
	s.creating.Store(true)
	defer s.creating.Store(false)
	// The SDK runs an instrument's own callback before any from RegisterCallback, where
	// another library's may be stuck. Every counter has it, in case a view drops some.
	announce := metric.WithInt64Callback(func(ctx context.Context, _ metric.Int64Observer) error {
		s.announce(ctx)
		return nil
	})
	var observables []metric.Observable
	var errs []error
	for _, c := range schema.Counters {
		counter, err := s.meter.Int64ObservableCounter(c.Name, metric.WithUnit(c.Unit), metric.WithDescription(c.Description), announce)
		s.counters = append(s.counters, counter)
		observables, errs = append(observables, counter), append(errs, err)
	}
	var errState, errDuration error
	s.state, errState = s.meter.Int64ObservableGauge(schema.State, metric.WithUnit("{state}"),
		metric.WithDescription("The engine's last state: 0 ok, 1 timeout or rate limited, 2 error or blocked."))
	s.duration, errDuration = s.meter.Float64Histogram(schema.Duration, metric.WithUnit("s"),
		metric.WithDescription("Duration of calls to the engine."),
		metric.WithExplicitBucketBoundaries(schema.Bounds[:]...))
	_, errCallback := s.meter.RegisterCallback(s.observe, append(observables, s.state)...)
	errHealth := s.createHealth(provider.Meter(schema.Scope+"/exporter"), announce)
	return errors.Join(append(errs, errState, errDuration, errCallback, errHealth)...)
}

// observe reports every engine's series. A required counter includes its zeros, so that a
// missing series means a fault, and so that Prometheus's rate() sees an engine's first error.
func (s *Source) observe(ctx context.Context, o metric.Observer) error {
	if s.announce(ctx) {
		return nil
	}
	for _, r := range s.list() {
		t, name := r.snapshot(), attribute.String(schema.EngineKey, r.name)
		for i, c := range schema.Counters {
			for n, total := range t.counts[c.First:][:c.Width()] {
				switch {
				case total == 0 && c.Optional():
				case c.Key == "":
					o.ObserveInt64(s.counters[i], total, metric.WithAttributes(name))
				default:
					o.ObserveInt64(s.counters[i], total, metric.WithAttributes(name, attribute.String(c.Key, c.Values[n])))
				}
			}
		}
		if t.state != noState {
			o.ObserveInt64(s.state, t.state, metric.WithAttributes(name))
		}
	}
	return nil
}

// Health is how the delivery of a source's totals is going.
type Health struct {
	Backlog     int64 // calls that Valkey has not acknowledged
	Failures    int64 // attempts in which some write failed
	LastSuccess time.Time
}

// PublishHealth has the source with that writer id, if it is in this process,
// report what health returns. The instruments are created in advance, because
// creating one waits for every reader's collection, which may be stuck.
func PublishHealth(writerID string, health func() Health) {
	if s := find(func(s *Source) bool { return s.WriterID == writerID }); s != nil {
		s.health.Store(&health)
	}
}

func (s *Source) createHealth(meter metric.Meter, announce metric.Int64ObservableOption) error {
	backlog, errBacklog := meter.Int64ObservableGauge("search.stats.backlog", metric.WithUnit("{call}"),
		metric.WithDescription("Collected calls that Valkey has not acknowledged."))
	failures, errFailures := meter.Int64ObservableCounter("search.stats.failures", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts to write to Valkey in which something failed."), announce)
	lastSuccess, errLast := meter.Int64ObservableGauge("search.stats.last_success", metric.WithUnit("s"),
		metric.WithDescription("Unix time of the last attempt in which nothing failed."))

	_, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		health := s.health.Load()
		if health == nil {
			return nil
		}
		h := (*health)()
		o.ObserveInt64(backlog, h.Backlog)
		o.ObserveInt64(failures, h.Failures)
		if !h.LastSuccess.IsZero() {
			o.ObserveInt64(lastSuccess, h.LastSuccess.Unix())
		}
		return nil
	}, backlog, failures, lastSuccess)
	return errors.Join(errBacklog, errFailures, errLast, err)
}
