package gate

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/internal/schema"
)

const periodKey = "search.quota.period"

type gauges struct {
	suspended, reason, concurrency, quotaLimit, quotaLeft, connected metric.Int64ObservableGauge

	// A series that has been reported goes on being reported, as 0. A backend that is
	// pushed to would otherwise keep its last value.
	mu      sync.Mutex
	reasons map[series]bool
	limited map[*lane]bool
}

type series struct {
	lane   *lane
	reason string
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
	m := &gauges{
		suspended:   gauge("search.gate.suspended", "{engine}", "1 while this replica rests the engine for its failures, and otherwise 0."),
		reason:      gauge("search.gate.suspension.reason", "{engine}", "1 for the reason that this replica rests the engine, and 0 for earlier ones."),
		concurrency: gauge("search.gate.concurrency.limit", "{call}", "Calls that this replica may have in flight, or 0 once the limit is lifted."),
		quotaLimit:  gauge("search.gate.quota.limit", "{call}", "Credits declared for the period, for all replicas together."),
		quotaLeft:   gauge("search.gate.quota.remaining", "{call}", "Credits left in the period, for all replicas together."),
		connected:   gauge("search.gate.connected", "{connection}", "1 while the gate shares through Valkey, and 0 while Valkey is away."),
		reasons:     map[series]bool{}, limited: map[*lane]bool{},
	}
	if errs != nil {
		return nil, errs
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		if g.link.store != nil {
			o.ObserveInt64(m.connected, oneIf(!g.link.away.Load() && !g.ledger.Away()))
		}
		for b := range g.ledger.Balances() {
			attrs := metric.WithAttributes(attribute.String(schema.EngineKey, b.Account), attribute.String(periodKey, string(b.Period)))
			o.ObserveInt64(m.quotaLimit, b.Limit, attrs)
			o.ObserveInt64(m.quotaLeft, b.Left, attrs)
		}
		m.observeHealth(o, g)
		return nil
	}, all...)
}

func (m *gauges) observeHealth(o metric.Observer, g *Gate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for s := range m.reasons {
		m.reasons[s] = false
	}
	now := g.now()
	for l := range g.allLanes() {
		name := metric.WithAttributes(attribute.String(schema.EngineKey, l.name))
		t, halted := l.trouble(g.clock, now), instant(l.halted.Load()) > now
		suspended := !halted && !t.Since.IsZero() && time.Now().Before(t.Lapses())
		o.ObserveInt64(m.suspended, oneIf(suspended), name)
		if halted {
			m.reasons[series{l, "operator"}] = true
		} else if suspended {
			m.reasons[series{l, why(engine.Verdict{Status: t.Status, Reason: t.Reason})}] = true
		}

		l.engine.mu.Lock()
		on, limit := l.limiter.on(now), l.limiter.limit
		l.engine.mu.Unlock()
		if on || m.limited[l] {
			m.limited[l] = true
			o.ObserveInt64(m.concurrency, oneIf(on)*int64(math.Ceil(limit)), name)
		}
	}
	for s, current := range m.reasons {
		o.ObserveInt64(m.reason, oneIf(current),
			metric.WithAttributes(attribute.String(schema.EngineKey, s.lane.name), attribute.String(schema.ReasonKey, s.reason)))
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
