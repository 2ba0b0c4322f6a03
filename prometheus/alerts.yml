# Alerts on otelsearch's metrics, as OpenTelemetry's Prometheus exporter and
# Prometheus's OTLP receiver name them.
# docs/prometheus.md explains each one; alerts_test.yml tests them.
#
# Shares leave out calls that were cancelled or shed, which say nothing about an
# engine that still answers, and wait for 20 calls, so that one failure at night
# wakes nobody.
#
# Three kinds of call say nothing about the engine either, and are subtracted: one
# tenant's losses, the refusals of an operator's suspension, and a backup's hard
# queries. Those series are often absent, hence "sum (A or -B)" and not "A - B".
groups:
  - name: otelsearch-engines
    interval: 30s # Prometheus's default would add up to a minute to SearchEngineDown
    rules:
      # A hung engine's calls are all cancelled, and a suspended one's refused, so
      # those count here. Two minutes is the shortest window that holds two samples
      # of a sender that pushes every minute. The second part is for quiet engines.
      # increase() misses a series' first value, so a new series is taken whole.
      - alert: SearchEngineDown
        expr: |
          (
            sum by (job, search_engine_name) (
              increase(search_engine_calls_total{search_status!~"ok|shed"}[2m])
              or -(
                search_engine_tenant_losses_total{search_tenant_loss!="refused"} unless search_engine_tenant_losses_total offset 2m
                or increase(search_engine_tenant_losses_total{search_tenant_loss!="refused"}[2m])
              )
              or sum by (job, search_engine_name) (
                increase(search_engine_refusals_total{search_refusal_cause=~"suspended|saturated|other"}[2m])
                or -increase(search_engine_tenant_losses_total{search_tenant_loss="refused"}[2m])
                or -(search_engine_paused_total unless search_engine_paused_total offset 2m or increase(search_engine_paused_total[2m]))
              ) > 0
            ) >= 10
            unless sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status="ok"}[2m])) > 0
          ) or (
            sum by (job, search_engine_name) (
              increase(search_engine_calls_total{search_status!~"ok|shed"}[6m])
              or -(
                search_engine_tenant_losses_total{search_tenant_loss!="refused"} unless search_engine_tenant_losses_total offset 6m
                or increase(search_engine_tenant_losses_total{search_tenant_loss!="refused"}[6m])
              )
              or sum by (job, search_engine_name) (
                increase(search_engine_refusals_total{search_refusal_cause=~"suspended|saturated|other"}[6m])
                or -increase(search_engine_tenant_losses_total{search_tenant_loss="refused"}[6m])
                or -(search_engine_paused_total unless search_engine_paused_total offset 6m or increase(search_engine_paused_total[6m]))
              ) > 0
            ) >= 5
            unless sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status="ok"}[6m])) > 0
          )
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.search_engine_name }} answers no call: all fail, or are cancelled or refused."

      - alert: SearchEngineErrors
        expr: |
          sum by (job, search_engine_name) (
            rate(search_engine_calls_total{search_status=~"error|timeout"}[10m])
            or -rate(search_engine_tenant_losses_total{search_tenant_loss=~"auth|bad_request"}[10m])
          ) / sum by (job, search_engine_name) (rate(search_engine_calls_total{search_status!~"canceled|shed"}[10m])) > 0.1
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
          sum by (job, search_engine_name) (
            rate(search_engine_calls_total{search_status=~"rate_limited|blocked"}[10m])
            or -rate(search_engine_tenant_losses_total{search_tenant_loss=~"quota|rate_limited|blocked"}[10m])
          ) / sum by (job, search_engine_name) (rate(search_engine_calls_total{search_status!~"canceled|shed"}[10m])) > 0.1
          and sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status!~"canceled|shed"}[10m])) >= 20
          and sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status="ok"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.search_engine_name }} are rate limited or blocked."

      # A refusal for overload says nothing of the engine; SearchRequestsRefused has those.
      - alert: SearchEngineRefused
        expr: |
          sum by (job, search_engine_name) (
            rate(search_engine_refusals_total{search_refusal_cause!~"overload|quota"}[10m])
            or -rate(search_engine_tenant_losses_total{search_tenant_loss="refused"}[10m])
            or -rate(search_engine_paused_total[10m])
          ) / sum by (job, search_engine_name) (rate(search_engine_calls_total[10m]) or rate(search_engine_refusals_total[10m])) > 0.1
          and sum by (job, search_engine_name) (increase(search_engine_calls_total[10m]) or increase(search_engine_refusals_total[10m])) >= 20
          and sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status="ok"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.search_engine_name }} are refused, to spare it or to keep to its rate."

      - alert: SearchEngineQuotaSpent
        expr: |
          sum by (job, search_engine_name) (
            increase(search_engine_refusals_total{search_refusal_cause="quota"}[10m])
            or -increase(search_engine_tenant_losses_total{search_tenant_loss="refused"}[10m])
          ) >= 1
        labels:
          severity: warning
        annotations:
          summary: "The quota of {{ $labels.search_engine_name }} is spent, and its calls are refused."

      # Every replica reports the quota of the whole fleet, hence min and not sum.
      - alert: SearchEngineQuotaLow
        expr: min by (job, search_engine_name, search_quota_period) (search_gate_quota_remaining / search_gate_quota_limit) < 0.1 > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.search_engine_name }} has {{ $value | humanizePercentage }} of this {{ $labels.search_quota_period }}'s quota left."

      # A suspension ends by itself once the engine answers, so a long one needs a person.
      # The gauge is 0 for an operator's. An idle replica makes no trial call, so its
      # gauge can stay at 1 while the others get answers.
      - alert: SearchEngineSuspended
        expr: |
          max by (job, search_engine_name) (search_gate_suspended) == 1
          unless sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status="ok"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.search_engine_name }} has been suspended for 15 minutes; enginestats gate says why."

      - alert: SearchEnginePartial
        expr: |
          sum by (job, search_engine_name) (rate(search_engine_flagged_total{search_flag="partial"}[5m]))
            / sum by (job, search_engine_name) (rate(search_engine_calls_total{search_status="ok"}[5m])) > 0.25
          and sum by (job, search_engine_name) (increase(search_engine_calls_total{search_status="ok"}[10m])) >= 20
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of answers from {{ $labels.search_engine_name }} lack some shards or sources."

      # Some engines are rightly empty most of the time, so each is compared with its own past.
      - alert: SearchEngineEmpty
        expr: |
          sum by (job, search_engine_name) (
            rate(search_engine_flagged_total{search_flag="empty"}[30m]) or -rate(search_engine_backup_total{search_backup="empty"}[30m])
          ) / sum by (job, search_engine_name) (
            rate(search_engine_calls_total{search_status="ok"}[30m]) or -rate(search_engine_backup_total{search_backup="ok"}[30m])
          ) > 0.25 + sum by (job, search_engine_name) (
            rate(search_engine_flagged_total{search_flag="empty"}[3d] offset 1h) or -rate(search_engine_backup_total{search_backup="empty"}[3d] offset 1h)
          ) / sum by (job, search_engine_name) (
            rate(search_engine_calls_total{search_status="ok"}[3d] offset 1h) or -rate(search_engine_backup_total{search_backup="ok"}[3d] offset 1h)
          )
          and sum by (job, search_engine_name) (
            increase(search_engine_calls_total{search_status="ok"}[30m]) or -increase(search_engine_backup_total{search_backup="ok"}[30m])
          ) >= 20
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of answers from {{ $labels.search_engine_name }} are empty, far more than usual."

      - alert: SearchEngineOffTopic
        expr: |
          sum by (job, search_engine_name) (
            rate(search_engine_flagged_total{search_flag="off_topic"}[30m]) or -rate(search_engine_backup_total{search_backup="off_topic"}[30m])
          ) / sum by (job, search_engine_name) (
            rate(search_engine_calls_total{search_status="ok"}[30m]) or -rate(search_engine_backup_total{search_backup="ok"}[30m])
          ) > 0.25
          and sum by (job, search_engine_name) (
            increase(search_engine_calls_total{search_status="ok"}[30m]) or -increase(search_engine_backup_total{search_backup="ok"}[30m])
          ) >= 20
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

      - alert: SearchGateDisconnected
        expr: min by (job, instance) (search_gate_connected) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The gate of {{ $labels.instance }} cannot reach Valkey, so it shares no limits or suspensions with its peers."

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

  # These need a scrape of `enginestats serve`, or of the dashboard's MetricsHandler.
  - name: otelsearch-states
    rules:
      - alert: SearchEngineDegraded
        expr: max by (job, engine) (otelsearch_engine_state{state="degraded"}) == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.engine }} is degraded; enginestats check says why."

      - alert: SearchStatsStopped
        expr: max by (job) (otelsearch_stats_stopped) == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "No engine stats reach Valkey, so no engine can be judged."
