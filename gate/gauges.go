package gate

import (
	"context"
	"errors"
	"math"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/schema"
)

const periodKey = "search.quota.period"

type gauges struct {
	suspended, concurrency, quotaLimit, quotaLeft, connected metric.Int64ObservableGauge
}

// publishGauges reports the gate's state. Its refusals are counted by Wrap.
func (g *Gate) publishGauges(provider metric.MeterProvider) (metric.Registration, error) {
	meter := provider.Meter(schema.Scope + "/gate")
	var all []metric.Observable
	var errs error
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		instrument, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		all, errs = append(all, instrument), errors.Join(errs, err)
		return instrument
	}
	m := gauges{
		suspended:   gauge("search.gate.suspended", "{engine}", "1 while the engine gets only trial calls, and otherwise 0."),
		concurrency: gauge("search.gate.concurrency.limit", "{call}", "Calls that this replica may have in flight, while the engine is saturated."),
		quotaLimit:  gauge("search.gate.quota.limit", "{call}", "Calls declared for the period, for all replicas together."),
		quotaLeft:   gauge("search.gate.quota.remaining", "{call}", "Calls left in the period, for all replicas together."),
		connected:   gauge("search.gate.connected", "{connection}", "1 while the gate shares through Valkey, and 0 while Valkey is away."),
	}
	if errs != nil {
		return nil, errs
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		if g.fleet.conn != nil {
			o.ObserveInt64(m.connected, oneIf(!g.fleet.view().away))
		}
		for l := range g.allLanes() {
			m.observe(o, l)
		}
		return nil
	}, all...)
}

func (m *gauges) observe(o metric.Observer, l *lane) {
	name := attribute.String(schema.EngineKey, l.name)
	l.mu.Lock()
	s, limit := l.suspension.Suspension, l.saturation.limitAt(l.gate.now())
	l.mu.Unlock()

	suspended, attrs := s.InForce(l.gate.fleet.now()), []attribute.KeyValue{name}
	if suspended {
		attrs = append(attrs, attribute.String(schema.ReasonKey, s.Why()))
	}
	o.ObserveInt64(m.suspended, oneIf(suspended), metric.WithAttributes(attrs...))
	if limit > 0 {
		o.ObserveInt64(m.concurrency, int64(max(math.Round(limit), 1)), metric.WithAttributes(name))
	}
	if l.quota == nil {
		return
	}
	l.quota.lock()
	defer l.quota.mu.Unlock()
	for _, a := range l.quota.accounts {
		attrs := metric.WithAttributes(name, attribute.String(periodKey, string(a.Kind)))
		o.ObserveInt64(m.quotaLimit, a.Limit, attrs)
		o.ObserveInt64(m.quotaLeft, a.left(), attrs)
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
