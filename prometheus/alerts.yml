# Alerts on otelsearch's metrics, as the OpenTelemetry Prometheus exporter names
# them. docs/prometheus.md explains each one; alerts_test.yml tests them.
#
# Shares leave out calls that were cancelled or shed, which say nothing about an
# engine, and wait for 20 calls, so that one failure at night wakes nobody.
groups:
  - name: otelsearch-engines
    rules:
      - alert: SearchEngineDown
        expr: |
          sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status!~"ok|canceled|shed"}[5m])) >= 5
          unless sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status="ok"}[5m])) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Every call to {{ $labels.search_engine_name }} has failed for 5 minutes."

      - alert: SearchEngineErrors
        expr: |
          sum by (job, search_engine_name) (rate(search_engine_calls_total{search_status=~"error|timeout"}[10m]))
            / sum by (job, search_engine_name) (rate(search_engine_calls_total{search_status!~"canceled|shed"}[10m])) > 0.1
          and sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status!~"canceled|shed"}[10m])) >= 20
          # With no success at all, SearchEngineDown speaks.
          and sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status="ok"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.search_engine_name }} end in an error or a timeout."

      - alert: SearchEngineThrottled
        expr: |
          sum by (job, search_engine_name) (rate(search_engine_calls_total{search_status=~"rate_limited|blocked"}[10m]))
            / sum by (job, search_engine_name) (rate(search_engine_calls_total{search_status!~"canceled|shed"}[10m])) > 0.1
          and sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status!~"canceled|shed"}[10m])) >= 20
          and sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status="ok"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.search_engine_name }} are rate limited or blocked."

      # Some engines are rightly empty most of the time, so each is compared with its own past.
      - alert: SearchEngineEmpty
        expr: |
          sum by (job, search_engine_name) (rate(search_engine_flagged_total{search_flag="empty"}[30m]))
            / sum by (job, search_engine_name) (rate(search_engine_calls_total{search_status="ok"}[30m]))
          > 0.25 + sum by (job, search_engine_name) (rate(search_engine_flagged_total{search_flag="empty"}[3d] offset 1h))
            / sum by (job, search_engine_name) (rate(search_engine_calls_total{search_status="ok"}[3d] offset 1h))
          and sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status="ok"}[30m])) >= 20
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of answers from {{ $labels.search_engine_name }} are empty, far more than usual."

      - alert: SearchEngineOffTopic
        expr: |
          sum by (job, search_engine_name) (rate(search_engine_flagged_total{search_flag="off_topic"}[30m]))
            / sum by (job, search_engine_name) (rate(search_engine_calls_total{search_status="ok"}[30m])) > 0.25
          and sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status="ok"}[30m])) >= 20
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of answers from {{ $labels.search_engine_name }} have nothing to do with the query."

      - alert: SearchEngineSlow
        expr: |
          histogram_quantile(0.95, sum by (job, search_engine_name, le) (rate(search_engine_duration_seconds_bucket{search_status=~"ok|timeout"}[10m]))) > 2.5
          and sum by (job, search_engine_name) (increase(search_engine_duration_seconds_count{search_status=~"ok|timeout"}[10m])) >= 20
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The p95 latency of {{ $labels.search_engine_name }} is {{ $value | humanizeDuration }}."

  - name: otelsearch-servers
    rules:
      # A healthy server has a backlog too, for the moment that a write takes.
      - alert: SearchStatsBacklog
        expr: |
          sum by (job, instance) (search_stats_backlog) > 0
          and sum by (job, instance) (increase(search_stats_failures_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot write {{ $value | humanize }} calls to Valkey, and would lose them if it stopped now."

      - alert: SearchLoadShed
        expr: sum by (job, instance) (rate(search_overload_cancellations_total{search_overload_mode="enforced"}[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is short of CPU or memory, and cancels {{ $value | printf \"%.2f\" }} searches a second."

      - alert: SearchRequestsRefused
        expr: sum by (job, instance) (rate(search_overload_rejections_total{search_overload_mode="enforced"}[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is over a limit, and refuses {{ $value | printf \"%.2f\" }} requests a second."
