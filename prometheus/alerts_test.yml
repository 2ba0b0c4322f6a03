# promtool test rules prometheus/alerts_test.yml
#
# Samples are a minute apart. Each case has series that must fire, beside series
# that look alike and must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an engine is down when every instance fails, and not when idle or cancelled
    interval: 1m
    input_series:
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="down", search_status="ok"}'
        values: 0+60x10 600x20 660+60x10
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="down", search_status="timeout"}'
        values: 0x10 60+60x20 1260x10
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="one-instance", search_status="ok"}'
        values: 0x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="one-instance", search_status="error"}'
        values: 0+5x40
      - series: 'search_engine_calls_total{job="app", instance="b", search_engine_name="one-instance", search_status="ok"}'
        values: 0+600x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="idle", search_status="ok"}'
        values: 7x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="idle", search_status="error"}'
        values: 3x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="cancelled", search_status="ok"}'
        values: 0x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="cancelled", search_status="canceled"}'
        values: 0+60x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="cancelled", search_status="shed"}'
        values: 0+60x40
    alert_rule_test:
      - { eval_time: 13m, alertname: SearchEngineDown, exp_alerts: [] }
      - eval_time: 18m
        alertname: SearchEngineDown
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: down, severity: critical }
            exp_annotations: { summary: "Every call to down has failed for 5 minutes." }
      - { eval_time: 30m, alertname: SearchEngineErrors, exp_alerts: [] }
      - { eval_time: 35m, alertname: SearchEngineDown, exp_alerts: [] }

  - name: errors and throttling are told apart, survive a restart, and need enough calls
    interval: 1m
    input_series:
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="flaky", search_status="ok"}'
        values: 0+80x14 0+80x30
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="flaky", search_status="error"}'
        values: 0+10x14 0+10x30
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="flaky", search_status="timeout"}'
        values: 0+10x14 0+10x30
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="flaky", search_status="canceled"}'
        values: 0+900x45
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="throttled", search_status="ok"}'
        values: 0+70x45
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="throttled", search_status="rate_limited"}'
        values: 0+20x45
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="throttled", search_status="blocked"}'
        values: 0+10x45
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="fine", search_status="ok"}'
        values: 0+90x45
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="fine", search_status="error"}'
        values: 0+5x45
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="fine", search_status="rate_limited"}'
        values: 0+5x45
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="quiet", search_status="ok"}'
        values: 0+0.5x45
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="quiet", search_status="error"}'
        values: 0+0.5x45
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="quiet", search_status="blocked"}'
        values: 0+0.5x45
    alert_rule_test:
      - { eval_time: 8m, alertname: SearchEngineErrors, exp_alerts: [] }
      - eval_time: 20m
        alertname: SearchEngineErrors
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: flaky, severity: warning }
            exp_annotations: { summary: "20% of calls to flaky end in an error or a timeout." }
      - eval_time: 20m
        alertname: SearchEngineThrottled
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: throttled, severity: warning }
            exp_annotations: { summary: "30% of calls to throttled are rate limited or blocked." }

  - name: empty answers are judged against the same engine
    interval: 1m
    input_series:
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="emptied", search_status="ok"}'
        values: 0+100x400
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="emptied", search_flag="empty"}'
        values: 0+5x240 1260+60x159
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="niche", search_status="ok"}'
        values: 0+100x400
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="niche", search_flag="empty"}'
        values: 0+90x400
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="quiet", search_status="ok"}'
        values: 0+0.5x400
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="quiet", search_flag="empty"}'
        values: 0x240 0+0.5x159
    alert_rule_test:
      - { eval_time: 240m, alertname: SearchEngineEmpty, exp_alerts: [] }
      - eval_time: 300m
        alertname: SearchEngineEmpty
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: emptied, severity: warning }
            exp_annotations: { summary: "60% of answers from emptied are empty, far more than usual." }

  - name: off-topic answers
    interval: 1m
    input_series:
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="garbage", search_status="ok"}'
        values: 0+100x60
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="garbage", search_flag="off_topic"}'
        values: 0+40x60
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="fine", search_status="ok"}'
        values: 0+100x60
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="fine", search_flag="off_topic"}'
        values: 0+10x60
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="fine", search_flag="partial"}'
        values: 0+90x60
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="quiet", search_status="ok"}'
        values: 0+0.5x60
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="quiet", search_flag="off_topic"}'
        values: 0+0.5x60
    alert_rule_test:
      - { eval_time: 10m, alertname: SearchEngineOffTopic, exp_alerts: [] }
      - eval_time: 50m
        alertname: SearchEngineOffTopic
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: garbage, severity: warning }
            exp_annotations: { summary: "40% of answers from garbage have nothing to do with the query." }

  - name: fast failures do not hide slow answers
    interval: 1m
    input_series:
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="slow", search_status="ok", le="2.5"}'
        values: 0+90x60
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="slow", search_status="ok", le="5"}'
        values: 0+100x60
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="slow", search_status="ok", le="+Inf"}'
        values: 0+100x60
      - series: 'search_engine_duration_seconds_count{job="app", search_engine_name="slow", search_status="ok"}'
        values: 0+100x60
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="slow", search_status="error", le="2.5"}'
        values: 0+9000x60
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="slow", search_status="error", le="5"}'
        values: 0+9000x60
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="slow", search_status="error", le="+Inf"}'
        values: 0+9000x60
      - series: 'search_engine_duration_seconds_count{job="app", search_engine_name="slow", search_status="error"}'
        values: 0+9000x60
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="fine", search_status="ok", le="2.5"}'
        values: 0+97x60
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="fine", search_status="ok", le="5"}'
        values: 0+100x60
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="fine", search_status="ok", le="+Inf"}'
        values: 0+100x60
      - series: 'search_engine_duration_seconds_count{job="app", search_engine_name="fine", search_status="ok"}'
        values: 0+100x60
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="quiet", search_status="ok", le="2.5"}'
        values: 0+0x60
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="quiet", search_status="ok", le="5"}'
        values: 0+1x60
      - series: 'search_engine_duration_seconds_bucket{job="app", search_engine_name="quiet", search_status="ok", le="+Inf"}'
        values: 0+1x60
      - series: 'search_engine_duration_seconds_count{job="app", search_engine_name="quiet", search_status="ok"}'
        values: 0+1x60
    alert_rule_test:
      - { eval_time: 8m, alertname: SearchEngineSlow, exp_alerts: [] }
      - eval_time: 30m
        alertname: SearchEngineSlow
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: slow, severity: warning }
            exp_annotations: { summary: "The p95 latency of slow is 3.75s." }

  - name: a backlog matters while writes fail
    interval: 1m
    input_series:
      - series: 'search_stats_backlog{job="app", instance="cut-off"}'
        values: 0+10x20 0x10
      - series: 'search_stats_failures_total{job="app", instance="cut-off"}'
        values: 0+12x20 240x10
      - series: 'search_stats_backlog{job="app", instance="writing"}'
        values: 50x30
      - series: 'search_stats_failures_total{job="app", instance="writing"}'
        values: 3x30
    alert_rule_test:
      - { eval_time: 8m, alertname: SearchStatsBacklog, exp_alerts: [] }
      - eval_time: 15m
        alertname: SearchStatsBacklog
        exp_alerts:
          - exp_labels: { job: app, instance: cut-off, severity: warning }
            exp_annotations: { summary: "cut-off cannot write 150 calls to Valkey, and would lose them if it stopped now." }
      - { eval_time: 22m, alertname: SearchStatsBacklog, exp_alerts: [] }

  - name: lasting overload fires, and a burst or monitor-only mode does not
    interval: 1m
    input_series:
      - series: 'search_overload_cancellations_total{job="app", instance="overloaded", search_overload_mode="enforced"}'
        values: 0+30x30
      - series: 'search_overload_cancellations_total{job="app", instance="burst", search_overload_mode="enforced"}'
        values: 0x16 5000x13
      - series: 'search_overload_cancellations_total{job="app", instance="watching", search_overload_mode="monitor_only"}'
        values: 0+30x30
      - series: 'search_overload_rejections_total{job="app", instance="overloaded", search_overload_mode="enforced"}'
        values: 0+600x30
      - series: 'search_overload_rejections_total{job="app", instance="burst", search_overload_mode="enforced"}'
        values: 0x16 5000x13
      - series: 'search_overload_rejections_total{job="app", instance="watching", search_overload_mode="monitor_only"}'
        values: 0+600x30
    alert_rule_test:
      - eval_time: 20m
        alertname: SearchLoadShed
        exp_alerts:
          - exp_labels: { job: app, instance: overloaded, severity: warning }
            exp_annotations: { summary: "overloaded is short of CPU or memory, and cancels 0.50 searches a second." }
      - eval_time: 20m
        alertname: SearchRequestsRefused
        exp_alerts:
          - exp_labels: { job: app, instance: overloaded, severity: warning }
            exp_annotations: { summary: "overloaded is over a limit, and refuses 10.00 requests a second." }
