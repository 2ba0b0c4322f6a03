type: enginestats
display_name: Engine Stats Exporter
description: Writes otelsearch's search engine stats to Valkey, counting every call once.
scope_name: github.com/otelsearch/otelsearch/collector

status:
  disable_codecov_badge: true
  class: exporter
  stability:
    beta: [metrics]
  distributions: []

tests:
  config:
    url: valkey://127.0.0.1:6379

attributes:
  exporter:
    description: The exporter's id in the configuration.
    type: string
  reason:
    description: Why the points cannot be counted.
    type: string
    enum: [buckets, delta, instrument, name, overflow, timestamp, value]

telemetry:
  metrics:
    exporter_enginestats_held_writes:
      enabled: true
      stability: development
      description: Writes of an engine's totals that were held back, as some counter has not arrived.
      unit: "{write}"
      attributes: [exporter]
      sum:
        value_type: int
        monotonic: true
    exporter_enginestats_losses:
      enabled: true
      stability: development
      description: Writes that found that Valkey had lost some of the day's data.
      unit: "{write}"
      attributes: [exporter]
      sum:
        value_type: int
        monotonic: true
    exporter_enginestats_refused_points:
      enabled: true
      stability: development
      description: Points of otelsearch's instruments that cannot be counted.
      unit: "{point}"
      attributes: [exporter, reason]
      sum:
        value_type: int
        monotonic: true
    exporter_enginestats_uncertain_writes:
      enabled: true
      stability: development
      description: Writes that may have left out calls, as when processes share a writer id.
      unit: "{write}"
      attributes: [exporter]
      sum:
        value_type: int
        monotonic: true
