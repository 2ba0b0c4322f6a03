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

const (
	periodKey = "search.quota.period"
	operator  = "operator" // the reason for an operator's suspension
)

// A series is one gauge's values for an engine and, if the gauge has one, a reason.
type series struct {
	gauge          *metric.Int64ObservableGauge
	engine, reason string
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
	var (
		suspended   = gauge("search.gate.suspended", "{engine}", "1 while this replica suspends the engine for its failures, and otherwise 0.")
		reason      = gauge("search.gate.suspension.reason", "{engine}", "1 for the reason that this replica suspends the engine, and 0 for earlier ones.")
		concurrency = gauge("search.gate.concurrency.limit", "{call}", "Calls that this replica may have in flight, or 0 once the limit is lifted.")
		quotaLimit  = gauge("search.gate.quota.limit", "{call}", "Credits declared for the period, for all replicas together.")
		quotaLeft   = gauge("search.gate.quota.remaining", "{call}", "Credits left in the period, for all replicas together.")
		connected   = gauge("search.gate.connected", "{connection}", "1 while the gate shares through Valkey, and 0 while Valkey is away.")
	)
	if errs != nil {
		return nil, errs
	}

	// A series that has been reported goes on being reported, as 0. A backend that is
	// pushed to would otherwise keep its last value.
	var mu sync.Mutex
	values := map[series]int64{}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		if g.link.store != nil {
			o.ObserveInt64(connected, oneIf(!g.link.away.Load() && !g.ledger.Away()))
		}
		for _, b := range g.ledger.Balances() {
			attrs := metric.WithAttributes(attribute.String(schema.EngineKey, b.Account), attribute.String(periodKey, string(b.Period)))
			o.ObserveInt64(quotaLimit, b.Limit, attrs)
			o.ObserveInt64(quotaLeft, b.Left, attrs)
		}

		mu.Lock()
		defer mu.Unlock()
		for l := range g.allLanes() {
			why, limit := l.restrictions()
			values[series{&suspended, l.name, ""}] = oneIf(why != "" && why != operator)
			if why != "" {
				values[series{&reason, l.name, why}] = 1
			}
			if limit > 0 {
				values[series{&concurrency, l.name, ""}] = limit
			}
		}
		for s, value := range values {
			attrs := []attribute.KeyValue{attribute.String(schema.EngineKey, s.engine)}
			if s.reason != "" {
				attrs = append(attrs, attribute.String(schema.ReasonKey, s.reason))
			}
			o.ObserveInt64(*s.gauge, value, metric.WithAttributes(attrs...))
			values[s] = 0
		}
		return nil
	}, all...)
}

// restrictions returns why the engine is suspended, if it is, and its concurrency limit or 0.
func (l *lane) restrictions() (reason string, limit int64) {
	main := l.mainAccount()
	l.lock(main)
	defer l.unlock(main)
	now := l.gate.now()
	if t := l.trouble(main, l.gate.clock, now); now < l.pausedUntil {
		reason = operator
	} else if !t.Since.IsZero() && time.Now().Before(t.Lapses()) {
		reason = why(engine.Verdict{Status: t.Status, Reason: t.Reason})
	}
	return reason, oneIf(l.limiter.on(now)) * int64(math.Ceil(l.limiter.limit))
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
