# The distribution in cmd/otelcol-enginestats, for the Collector builder. From
# the repository's root:
#
#   GOWORK=off go run go.opentelemetry.io/collector/cmd/builder@v0.166.0 --config collector/builder.yaml
#
# The builder's version is that of go.opentelemetry.io/collector/otelcol in go.mod.
dist:
  name: otelcol-enginestats
  description: OpenTelemetry Collector for otelsearch
  output_path: collector/_build

receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver v1.73.0

processors:
  - gomod: go.opentelemetry.io/collector/processor/batchprocessor v0.167.0
  - gomod: go.opentelemetry.io/collector/processor/memorylimiterprocessor v0.167.0
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/processor/deltatocumulativeprocessor v0.167.0

exporters:
  - gomod: github.com/otelsearch/otelsearch/collector v0.0.0
  - gomod: go.opentelemetry.io/collector/exporter/debugexporter v0.167.0
  - gomod: go.opentelemetry.io/collector/exporter/otlpexporter v0.167.0
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter v0.167.0

extensions:
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage v0.167.0

providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.73.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.73.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/yamlprovider v1.73.0

# Relative to output_path. Go ignores a dependency's own replace, so both are needed.
replaces:
  - github.com/otelsearch/otelsearch => ../..
  - github.com/otelsearch/otelsearch/collector => ..
