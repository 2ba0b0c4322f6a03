package collector

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/otelsearch/otelsearch/internal/follower"
	"github.com/otelsearch/otelsearch/internal/schema"
)

// A sender repeats its mistake in every export, so each kind is logged this often.
const warnEvery = time.Minute

// A reporter tells the operator of trouble, in the Collector's own metrics and log.
type reporter struct {
	held, lost, uncertain *warning
	refused               map[string]*warning
}

// A warning is one kind of trouble. Every case is counted, and some are logged.
type warning struct {
	counter metric.Int64Counter
	labels  metric.AddOption
	log     *zap.Logger
	message string
	logging rate.Sometimes
}

func (w *warning) raise(ctx context.Context, cases int64, example error) {
	w.counter.Add(ctx, cases, w.labels)
	w.logging.Do(func() { w.log.Warn(w.message, zap.Int64("count", cases), zap.Error(example)) })
}

// newReporter creates the metrics that metadata.yaml lists.
func newReporter(set exporter.Settings) (r reporter, err error) {
	meter := set.MeterProvider.Meter(schema.Scope + "/collector")
	newWarning := func(name, unit, description, message string, labels ...attribute.KeyValue) *warning {
		counter, errCounter := meter.Int64Counter("otelcol_exporter_enginestats_"+name, metric.WithUnit(unit), metric.WithDescription(description))
		err = errors.Join(err, errCounter)
		return &warning{
			counter: counter, labels: metric.WithAttributes(append(labels, attribute.String("exporter", set.ID.String()))...),
			log: set.Logger, message: message, logging: rate.Sometimes{Interval: warnEvery},
		}
	}
	r.held = newWarning("held_writes", "{write}", "Writes of an engine's totals that were held back, as some counter has not arrived.",
		"Holding back engines until all their counters arrive")
	r.lost = newWarning("losses", "{write}", "Writes that found that Valkey had lost some of the day's data.",
		"Valkey has lost stats, by eviction or a restart; they are restored as far as the rest allows")
	r.uncertain = newWarning("uncertain_writes", "{write}", "Writes that may have left out calls, as when processes share a writer id.",
		"Some calls may be missing from the stats")
	r.refused = map[string]*warning{}
	for _, label := range reasons {
		r.refused[label] = newWarning("refused_points", "{point}", "Points of otelsearch's instruments that cannot be counted.",
			"Refused points", attribute.String("reason", label))
		r.refused[label].log = set.Logger.With(zap.String("reason", label))
	}
	return r, err
}

// reportRefusals also returns an example of each kind.
func (r *reporter) reportRefusals(ctx context.Context, refusals map[string]refusal) (examples error) {
	for label, refusal := range refusals {
		r.refused[label].raise(ctx, refusal.points, refusal.example)
		examples = errors.Join(examples, refusal.example)
	}
	return examples
}

func (r *reporter) reportWrite(ctx context.Context, report follower.Report) {
	for w, notices := range map[*warning][]follower.Notice{r.held: report.Held, r.lost: report.Lost, r.uncertain: report.Uncertain} {
		if len(notices) > 0 {
			n := notices[0]
			w.raise(ctx, int64(len(notices)), fmt.Errorf("engine %q of writer %q on %s: %s", n.Engine, n.Writer, n.Day.Format(time.DateOnly), n.Why))
		}
	}
}
