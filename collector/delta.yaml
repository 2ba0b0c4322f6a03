# Add this after config.yaml for apps that export deltas. See docs/collector.md.
processors:
  delta_to_cumulative:

service:
  pipelines:
    metrics:
      processors: [memory_limiter, delta_to_cumulative]
