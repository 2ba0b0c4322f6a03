package exporter

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/otelsearch/otelsearch/internal/record"
	"github.com/otelsearch/otelsearch/internal/schema"
	"github.com/otelsearch/otelsearch/internal/writer"
)

// publishHealth reports on delivery through the provider whose calls are being
// delivered. No option could name it: it is built after the exporter.
func publishHealth(writerID string, w *writer.Writer) {
	provider := record.Provider(writerID)
	if provider == nil {
		return
	}
	meter := provider.Meter(schema.Scope + "/exporter")
	backlog, errBacklog := meter.Int64ObservableGauge("search.stats.backlog", metric.WithUnit("{call}"),
		metric.WithDescription("Collected calls that Valkey has not acknowledged."))
	failures, errFailures := meter.Int64ObservableCounter("search.stats.failures", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts to write to Valkey in which something failed."))
	lastSuccess, errLast := meter.Int64ObservableGauge("search.stats.last_success", metric.WithUnit("s"),
		metric.WithDescription("Unix time of the last attempt in which nothing failed."))

	_, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		h := w.Health()
		o.ObserveInt64(backlog, h.Backlog)
		o.ObserveInt64(failures, h.Failures)
		if !h.LastSuccess.IsZero() {
			o.ObserveInt64(lastSuccess, h.LastSuccess.Unix())
		}
		return nil
	}, backlog, failures, lastSuccess)
	if err = errors.Join(errBacklog, errFailures, errLast, err); err != nil {
		otel.Handle(fmt.Errorf("otelsearch: publishing the exporter's health: %w", err))
	}
}
