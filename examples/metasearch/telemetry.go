package main

import (
	"cmp"
	"context"
	"log/slog"
	"os"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/dashboard"
	"github.com/otelsearch/otelsearch/kit"
	"github.com/otelsearch/otelsearch/watch"
)

// openKit sends metrics to Valkey, to promhttp.Handler and, if the environment
// asks for it, over OTLP. The dashboard shows label, unless that is empty.
func openKit(ctx context.Context, valkeyURL, label string) (*kit.Kit, error) {
	// The scope has an id that changes at every start, which Prometheus does not need.
	scrape, err := prometheus.New(prometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	config := kit.Config{
		URL:       valkeyURL,
		Guard:     true,
		Readers:   []sdkmetric.Reader{scrape},
		OnChange:  func(c watch.Change) { slog.Warn(c.String()) },
		Dashboard: []dashboard.Option{dashboard.WithLabel(label), dashboard.WithHome("Search", "/")},
	}
	// The kit forwards over HTTP by itself, and leaves gRPC to the programs that link it.
	if otlpSetting("ENDPOINT") != "" && otlpSetting("PROTOCOL") == "grpc" {
		if config.Forward, err = otlpmetricgrpc.New(ctx); err != nil {
			return nil, err
		}
	}
	return kit.Open(config)
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_METRICS_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}
