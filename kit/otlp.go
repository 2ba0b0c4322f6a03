package kit

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

// otlpFromEnv returns the exporter that OTel's standard variables ask for, or nil.
// The exporter itself reads those for headers, timeouts and TLS.
func otlpFromEnv(ctx context.Context) (sdkmetric.Exporter, error) {
	endpointVar, endpoint := otlpSetting("ENDPOINT")
	exporters := getenv("OTEL_METRICS_EXPORTER")
	if endpoint == "" || getenv("OTEL_SDK_DISABLED") == "true" || exporters != "" && !strings.Contains(exporters, "otlp") {
		return nil, nil
	}
	// Linking gRPC would force its version on every program that uses this module.
	if name, protocol := otlpSetting("PROTOCOL"); protocol != "" && protocol != "http/protobuf" {
		return nil, fmt.Errorf("%s is %q, but only http/protobuf is built in; set Config.Forward to an exporter for it, such as otlpmetricgrpc's", name, protocol)
	}
	// The error leaves the value out, since it may hold a password.
	if u, err := url.Parse(endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%s must be a URL such as http://localhost:4318", endpointVar)
	}
	return otlpmetrichttp.New(ctx)
}

// otlpSetting returns the variable for metrics if it is set, and else that for all signals.
func otlpSetting(suffix string) (name, value string) {
	name = "OTEL_EXPORTER_OTLP_METRICS_" + suffix
	if getenv(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + suffix
	}
	return name, getenv(name)
}

func getenv(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }
