package main

// This file is all of the server's telemetry, and the part to copy.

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

	"github.com/otelsearch/otelsearch"
	"github.com/otelsearch/otelsearch/engine"
	"github.com/otelsearch/otelsearch/exporter"
	"github.com/otelsearch/otelsearch/overload"
)

// instrument counts every call to an engine, and lets the guard cancel it.
func instrument[Q, R any](guard *overload.Guard, name string, e engine.Engine[Q, R],
	describe func(Q, R) engine.Outcome,
) (engine.Engine[Q, R], error) {
	return otelsearch.Wrap(name, overload.Wrap(guard, name, e), describe)
}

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
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(daily)), sdkmetric.WithReader(scrape))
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
