package exporter_test

import (
	"context"
	"log"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/otelsearch/otelsearch/exporter"
)

func ExampleWithForward() {
	ctx := context.Background()

	otlp, err := otlpmetrichttp.New(ctx) // reads OTEL_EXPORTER_OTLP_*
	if err != nil {
		log.Fatal(err)
	}
	exp, err := exporter.New(exporter.WithURL("valkey://localhost:6379"), exporter.WithForward(otlp))
	if err != nil {
		log.Fatal(err)
	}
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter.NewReader(exp)))
	otel.SetMeterProvider(provider)

	// Serve, and then:
	if err := provider.Shutdown(ctx); err != nil {
		log.Print(err) // says how many calls are unwritten
	}
}
