package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelsearch/otelsearch/exporter"
)

// startTelemetry sends metrics to Valkey, to promhttp.Handler and, if the
// environment asks for it, over OTLP. Shutting the provider down flushes them.
func startTelemetry(ctx context.Context, valkeyURL string) (*sdkmetric.MeterProvider, error) {
	otlp, err := otlpFromEnv(ctx)
	if err != nil {
		return nil, err
	}
	daily, err := exporter.New(exporter.WithURL(valkeyURL), exporter.WithForward(otlp))
	if err != nil {
		return nil, err
	}
	// The scope has an id that changes at every start, which Prometheus does not need.
	scrape, err := prometheus.New(prometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	// WithService adds an instance id. Without one, replicas that push to Prometheus share their series.
	res, err := resource.New(ctx, resource.WithService(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithResource(res), sdkmetric.WithReader(exporter.NewReader(daily)), sdkmetric.WithReader(scrape))
	otel.SetMeterProvider(provider)
	return provider, nil
}

// otlpFromEnv returns nil unless an endpoint is set. The exporters read the
// other OTEL_EXPORTER_OTLP_* variables themselves.
func otlpFromEnv(ctx context.Context) (sdkmetric.Exporter, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_METRICS_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	if setting("ENDPOINT") == "" {
		return nil, nil
	}
	switch protocol := setting("PROTOCOL"); protocol {
	case "", "http/protobuf":
		return otlpmetrichttp.New(ctx)
	case "grpc":
		return otlpmetricgrpc.New(ctx)
	default:
		return nil, fmt.Errorf("the OTLP protocol %q is not supported; use http/protobuf or grpc", protocol)
	}
}
