// Package collector is an OpenTelemetry Collector exporter, of type enginestats,
// that writes otelsearch's daily engine stats to Valkey. With it, a server needs
// only to speak OTLP.
//
// docs/collector.md covers its settings, and docs/instruments.md what it reads.
package collector

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"

	"github.com/otelsearch/otelsearch/internal/follower"
	"github.com/otelsearch/otelsearch/internal/store"
)

// NewFactory returns the factory of the enginestats exporter.
func NewFactory() exporter.Factory {
	return exporter.NewFactory(component.MustNewType("enginestats"), defaultConfig,
		exporter.WithMetrics(createMetrics, component.StabilityLevelBeta))
}

func defaultConfig() component.Config {
	// The default queue is in memory, so a request is acknowledged only once Valkey has it.
	queue := exporterhelper.NewDefaultQueueConfig()
	queue.WaitForResult = true

	// A request that waits to be retried occupies one of the queue's consumers, so
	// it must soon notice that Valkey is back.
	retry := configretry.NewDefaultBackOffConfig()
	retry.InitialInterval, retry.MaxInterval = 100*time.Millisecond, time.Second
	// A queued request may have been acknowledged, so it is never given up. The
	// queue's size bounds what an outage can take.
	retry.MaxElapsedTime = 0

	layout := store.DefaultLayout()
	return &Config{
		Prefix: layout.Prefix, TTL: layout.TTL, Timezone: layout.Location.String(),
		TimeoutConfig: exporterhelper.NewDefaultTimeoutConfig(),
		QueueConfig:   configoptional.Some(queue),
		RetryConfig:   retry,
	}
}

func createMetrics(ctx context.Context, set exporter.Settings, cfg component.Config) (exporter.Metrics, error) {
	c := cfg.(*Config)
	s, errStore := c.store()
	r, errReporter := newReporter(set)
	if err := cmp.Or(errStore, errReporter); err != nil {
		return nil, err
	}
	e := &statsExporter{store: s, follower: follower.New(s), reporter: r, log: set.Logger}
	e.zoneRenewal.Interval = store.ResendEvery
	queued, err := exporterhelper.NewMetrics(ctx, set, cfg, e.push,
		exporterhelper.WithCapabilities(consumer.Capabilities{MutatesData: false}),
		exporterhelper.WithTimeout(c.TimeoutConfig),
		exporterhelper.WithQueue(c.QueueConfig),
		exporterhelper.WithRetry(c.RetryConfig),
		exporterhelper.WithShutdown(e.shutdown))
	if err != nil {
		return nil, err
	}
	return newBoundedWait(queued, &e.overdue), nil
}
