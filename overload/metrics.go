package overload

import (
	"context"
	"errors"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

const (
	scope  = "github.com/otelsearch/otelsearch/overload"
	prefix = "search.overload." // of each instrument and attribute
)

// instruments report a Guard's decisions as metrics.
type instruments struct {
	rejections, cancellations, limitsReached metric.Int64Counter
	gauges                                   metric.Registration
}

func (in *instruments) register(g *Guard, meter metric.Meter) (err error) {
	counter := func(name, unit, description string) metric.Int64Counter {
		c, failed := meter.Int64Counter(prefix+name, metric.WithUnit(unit), metric.WithDescription(description))
		err = errors.Join(err, failed)
		return c
	}
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		g, failed := meter.Int64ObservableGauge(prefix+name, metric.WithUnit(unit), metric.WithDescription(description))
		err = errors.Join(err, failed)
		return g
	}
	in.rejections = counter("rejections", "{task}", "Requests and calls that admission control refused.")
	in.cancellations = counter("cancellations", "{task}", "Tasks that backpressure cancelled, by their main reason.")
	in.limitsReached = counter("cancellation_limit_reached", "{sample}", "Samples in which the budget for cancellations ran out.")
	duress := gauge("duress", "{state}", "1 while the resource is short, otherwise 0.")
	lingering := gauge("lingering", "{task}", "Tasks that are still running after their cancellation.")
	if err != nil {
		return err
	}
	in.gauges, err = meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for resource, short := range map[string]*atomic.Bool{"cpu": &g.monitor.short.cpu, "memory": &g.monitor.short.memory} {
			var value int64
			if short.Load() {
				value = 1
			}
			o.ObserveInt64(duress, value, metric.WithAttributes(attr("resource", resource)))
		}
		for k := range task.NumKinds {
			o.ObserveInt64(lingering, g.census(k).lingering, metric.WithAttributes(attr("task", k.String())))
		}
		return nil
	}, duress, lingering)
	return err
}

func (in *instruments) refused(mode Mode, route task.Route, l admission.Limit) {
	count(in.rejections, mode, attr("route", route.String()), attr("limit", l.String()))
}

func (in *instruments) cancelled(mode Mode, t *task.Task, reason string) {
	attrs := []attribute.KeyValue{attr("task", t.Kind.String()), attr("reason", reason)}
	if t.Kind == task.Call {
		attrs = append(attrs, attribute.String(schema.EngineKey, t.Engine))
	}
	count(in.cancellations, mode, attrs...)
}

func (in *instruments) limitReached(mode Mode, k task.Kind) {
	count(in.limitsReached, mode, attr("task", k.String()))
}

func count(counter metric.Int64Counter, mode Mode, attrs ...attribute.KeyValue) {
	counter.Add(context.Background(), 1, metric.WithAttributes(append(attrs, attr("mode", mode.String()))...))
}

func attr(name, value string) attribute.KeyValue { return attribute.String(prefix+name, value) }
