# A Collector on loopback that writes engine stats to Valkey. See docs/collector.md.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

exporters:
  enginestats:
    url: ${env:VALKEY_URL:-valkey://127.0.0.1:6379}

service:
  pipelines:
    metrics:
      receivers: [otlp]
      # No batch processor: it acknowledges data that a restart would lose.
      processors: [memory_limiter]
      exporters: [enginestats]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: 127.0.0.1
                port: 8888
