package overload

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/overload/internal/admission"
	"github.com/otelsearch/otelsearch/overload/internal/task"
)

const scope = "github.com/otelsearch/otelsearch/overload"

// The attributes of the search.overload.* instruments.
const (
	modeKey     = attribute.Key("search.overload.mode")
	taskKindKey = attribute.Key("search.overload.task")
	reasonKey   = attribute.Key("search.overload.reason")
	routeKey    = attribute.Key("search.overload.route")
	limitKey    = attribute.Key("search.overload.limit")
	resourceKey = attribute.Key("search.overload.resource")
)

// A tally counts a Guard's decisions, for its stats and as metrics.
type tally struct {
	rejections    [task.NumRoutes][admission.NumLimits]atomic.Int64
	cancellations [task.NumKinds]struct {
		total, limitReached atomic.Int64
		byReason            [numReasons]atomic.Int64
	}

	rejectionCounter, cancellationCounter, limitCounter metric.Int64Counter

	// Made once, since a flood is the worst time to build attribute sets.
	rejectionAttrs [Disabled][task.NumRoutes][admission.NumLimits][]metric.AddOption

	close func() error
}

func (t *tally) init(g *Guard, provider metric.MeterProvider) error {
	meter := provider.Meter(scope)
	var errs []error
	counter := func(name, unit, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	gauge := func(name, unit, description string) metric.Int64ObservableGauge {
		g, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		errs = append(errs, err)
		return g
	}
	t.rejectionCounter = counter("search.overload.rejections", "{task}", "Requests and calls that admission control refused.")
	t.cancellationCounter = counter("search.overload.cancellations", "{task}", "Tasks that backpressure cancelled, by their main reason.")
	t.limitCounter = counter("search.overload.cancellation_limit_reached", "{sample}", "Samples in which the budget for cancellations ran out.")
	duress := gauge("search.overload.duress", "{state}", "1 while the resource is short, otherwise 0.")
	lingering := gauge("search.overload.lingering", "{task}", "Tasks that are still running after their cancellation.")
	if err := errors.Join(errs...); err != nil {
		return err
	}

	for mode := range Disabled {
		for route := range task.NumRoutes {
			for l := range admission.NumLimits {
				t.rejectionAttrs[mode][route][l] = []metric.AddOption{metric.WithAttributes(
					modeKey.String(mode.String()), routeKey.String(route.String()), limitKey.String(l.String()))}
			}
		}
	}

	registration, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		short := g.monitor.latest().short
		o.ObserveInt64(duress, oneIf(short.cpu), metric.WithAttributes(resourceKey.String("cpu")))
		o.ObserveInt64(duress, oneIf(short.memory), metric.WithAttributes(resourceKey.String("memory")))
		for k, now := range g.census() {
			o.ObserveInt64(lingering, now.lingering, metric.WithAttributes(taskKindKey.String(task.Kind(k).String())))
		}
		return nil
	}, duress, lingering)
	if err != nil {
		return err
	}
	t.close = registration.Unregister
	return nil
}

func (t *tally) refused(mode Mode, route task.Route, l admission.Limit) {
	t.rejections[route][l].Add(1)
	t.rejectionCounter.Add(context.Background(), 1, t.rejectionAttrs[mode][route][l]...)
}

// cancelled counts a task under each of its reasons in the stats, as OpenSearch
// does. The metric has only the weightiest, so that its series add up.
func (t *tally) cancelled(mode Mode, c *candidate) {
	counts := &t.cancellations[c.task.Kind]
	counts.total.Add(1)
	for r, over := range c.over {
		counts.byReason[r].Add(oneIf(over > 0))
	}
	main := slices.Index(c.over[:], slices.Max(c.over[:]))
	attrs := []attribute.KeyValue{
		modeKey.String(mode.String()), taskKindKey.String(c.task.Kind.String()), reasonKey.String(reasonNames[main].key),
	}
	if c.task.Kind == task.Call {
		attrs = append(attrs, attribute.String(schema.EngineKey, c.task.Engine))
	}
	t.cancellationCounter.Add(context.Background(), 1, metric.WithAttributes(attrs...))
}

func (t *tally) limitReached(mode Mode, k task.Kind) {
	t.cancellations[k].limitReached.Add(1)
	t.limitCounter.Add(context.Background(), 1,
		metric.WithAttributes(modeKey.String(mode.String()), taskKindKey.String(k.String())))
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
