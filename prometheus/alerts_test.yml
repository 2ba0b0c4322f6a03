# promtool test rules prometheus/alerts_test.yml
#
# Each case has series that must fire, beside series that look alike and must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an engine is down two minutes after its last answer, whether its calls fail, hang or are refused
    interval: 15s
    input_series:
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="failing", search_status="ok"}'
        values: 0+15x40 600x39 615+15x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="failing", search_status="timeout"}'
        values: 0x40 15+15x39 600x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="hung", search_status="ok"}'
        values: 0+15x40 600x39 615+15x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="hung", search_status="canceled"}'
        values: 0x40 15+15x39 600x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="suspended", search_status="ok"}'
        values: 0+15x40 600x39 615+15x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="suspended", search_status="error"}'
        values: 0x40 3x80
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="suspended", search_refusal_cause="suspended"}'
        values: _x41 12+15x39 597x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="blip", search_status="ok"}'
        values: 0+15x40 600x3 615+15x76
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="blip", search_status="error"}'
        values: 0x40 15+15x3 60x76
    alert_rule_test:
      - { eval_time: 11m, alertname: SearchEngineDown, exp_alerts: [] }
      - eval_time: 12m
        alertname: SearchEngineDown
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: failing, severity: critical }
            exp_annotations: { summary: "failing answers no call: all fail, or are cancelled or refused." }
          - exp_labels: { job: app, search_engine_name: hung, severity: critical }
            exp_annotations: { summary: "hung answers no call: all fail, or are cancelled or refused." }
          - exp_labels: { job: app, search_engine_name: suspended, severity: critical }
            exp_annotations: { summary: "suspended answers no call: all fail, or are cancelled or refused." }
      - eval_time: 19m
        alertname: SearchEngineDown
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: failing, severity: critical }
            exp_annotations: { summary: "failing answers no call: all fail, or are cancelled or refused." }
          - exp_labels: { job: app, search_engine_name: hung, severity: critical }
            exp_annotations: { summary: "hung answers no call: all fail, or are cancelled or refused." }
          - exp_labels: { job: app, search_engine_name: suspended, severity: critical }
            exp_annotations: { summary: "suspended answers no call: all fail, or are cancelled or refused." }
      - { eval_time: 21m, alertname: SearchEngineDown, exp_alerts: [] }

  - name: an engine is not down when it is idle, fails on one instance, or is spared for the server's or its quota's sake
    interval: 1m
    input_series:
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="pushed", search_status="ok"}'
        values: 0+60x10 600x30
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="pushed", search_status="error"}'
        values: 0x10 60+60x30
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="quiet", search_status="ok"}'
        values: 0+1x10 10x30
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="quiet", search_status="error"}'
        values: 0x10 1+1x30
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
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="overloaded", search_status="ok"}'
        values: 0x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="overloaded", search_status="shed"}'
        values: 0+60x40
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="overloaded", search_refusal_cause="overload"}'
        values: 0+60x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="metered", search_status="ok"}'
        values: 0+60x10 600x30
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="metered", search_refusal_cause="quota"}'
        values: _x11 60+60x29
    alert_rule_test:
      - eval_time: 12m
        alertname: SearchEngineDown
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: pushed, severity: critical }
            exp_annotations: { summary: "pushed answers no call: all fail, or are cancelled or refused." }
      - eval_time: 16m
        alertname: SearchEngineDown
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: pushed, severity: critical }
            exp_annotations: { summary: "pushed answers no call: all fail, or are cancelled or refused." }
          - exp_labels: { job: app, search_engine_name: quiet, severity: critical }
            exp_annotations: { summary: "quiet answers no call: all fail, or are cancelled or refused." }
      - { eval_time: 30m, alertname: SearchEngineErrors, exp_alerts: [] }
      - { eval_time: 10m, alertname: SearchEngineQuotaSpent, exp_alerts: [] }
      - eval_time: 12m
        alertname: SearchEngineQuotaSpent
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: metered, severity: warning }
            exp_annotations: { summary: "The quota of metered is spent, and its calls are refused." }

  - name: refusals and partial answers count once they are a lasting share
    interval: 1m
    input_series:
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="strained", search_status="ok"}'
        values: 0+70x40
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="strained", search_refusal_cause="saturated"}'
        values: 0+20x40
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="strained", search_refusal_cause="rate"}'
        values: 0+10x40
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="strained", search_flag="partial"}'
        values: 0x10 70+70x29
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="fine", search_status="ok"}'
        values: 0+70x40
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="fine", search_refusal_cause="rate"}'
        values: 0+5x40
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="fine", search_refusal_cause="overload"}'
        values: 0+50x40
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="fine", search_flag="partial"}'
        values: 0+7x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="quiet", search_status="ok"}'
        values: 0+0.5x40
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="quiet", search_refusal_cause="rate"}'
        values: 0+0.5x40
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="quiet", search_flag="partial"}'
        values: 0+0.5x40
    alert_rule_test:
      - { eval_time: 8m, alertname: SearchEngineRefused, exp_alerts: [] }
      - eval_time: 20m
        alertname: SearchEngineRefused
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: strained, severity: warning }
            exp_annotations: { summary: "30% of calls to strained are refused, to spare it or to keep to its rate." }
      - { eval_time: 14m, alertname: SearchEnginePartial, exp_alerts: [] }
      - eval_time: 18m
        alertname: SearchEnginePartial
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: strained, severity: warning }
            exp_annotations: { summary: "100% of answers from strained lack some shards or sources." }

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

  - name: states that last are passed on, once for all replicas
    interval: 1m
    input_series:
      - series: 'otelsearch_engine_state{job="stats", instance="a", engine="brave", state="degraded"}'
        values: 0x4 1x10
      - series: 'otelsearch_engine_state{job="stats", instance="b", engine="brave", state="degraded"}'
        values: 0x4 1x10
      - series: 'otelsearch_engine_state{job="stats", instance="a", engine="wiki", state="healthy"}'
        values: 1x15
      - series: 'otelsearch_stats_stopped{job="stats", instance="a"}'
        values: 0x9 1x5
    alert_rule_test:
      - { eval_time: 6m, alertname: SearchEngineDegraded, exp_alerts: [] }
      - eval_time: 8m
        alertname: SearchEngineDegraded
        exp_alerts:
          - exp_labels: { job: stats, engine: brave, severity: warning }
            exp_annotations: { summary: "brave is degraded; enginestats check says why." }
      - { eval_time: 8m, alertname: SearchStatsStopped, exp_alerts: [] }
      - eval_time: 13m
        alertname: SearchStatsStopped
        exp_alerts:
          - exp_labels: { job: stats, severity: warning }
            exp_annotations: { summary: "No engine stats reach Valkey, so no engine can be judged." }

  - name: the gate's lasting states fire, and its passing ones do not
    interval: 1m
    input_series:
      - series: 'search_gate_quota_limit{job="app", instance="a", search_engine_name="low", search_quota_period="month"}'
        values: 1000x30
      - series: 'search_gate_quota_remaining{job="app", instance="a", search_engine_name="low", search_quota_period="month"}'
        values: 50x30
      - series: 'search_gate_quota_limit{job="app", instance="b", search_engine_name="low", search_quota_period="month"}'
        values: 1000x30
      - series: 'search_gate_quota_remaining{job="app", instance="b", search_engine_name="low", search_quota_period="month"}'
        values: 60x30
      - series: 'search_gate_quota_limit{job="app", instance="a", search_engine_name="ample", search_quota_period="month"}'
        values: 1000x30
      - series: 'search_gate_quota_remaining{job="app", instance="a", search_engine_name="ample", search_quota_period="month"}'
        values: 500x30
      - series: 'search_gate_quota_limit{job="app", instance="a", search_engine_name="used-up", search_quota_period="month"}'
        values: 1000x30
      - series: 'search_gate_quota_remaining{job="app", instance="a", search_engine_name="used-up", search_quota_period="month"}'
        values: 0x30
      - series: 'search_gate_suspended{job="app", instance="a", search_engine_name="locked-out"}'
        values: 1x30
      - series: 'search_gate_suspended{job="app", instance="a", search_engine_name="mended"}'
        values: 1x3 0x26
      - series: 'search_gate_suspended{job="app", instance="idle", search_engine_name="answering"}'
        values: 1x30
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="answering", search_status="ok"}'
        values: 0+60x30
      - series: 'search_gate_suspended{job="app", instance="a", search_engine_name="fine"}'
        values: 0x30
      - series: 'search_gate_connected{job="app", instance="cut-off"}'
        values: 0x30
      - series: 'search_gate_connected{job="app", instance="failed-over"}'
        values: 1x17 0x2 1x9
    alert_rule_test:
      - eval_time: 20m
        alertname: SearchEngineQuotaLow
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: low, search_quota_period: month, severity: warning }
            exp_annotations: { summary: "low has 5% of this month's quota left." }
      - eval_time: 20m
        alertname: SearchEngineSuspended
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: locked-out, severity: warning }
            exp_annotations: { summary: "locked-out has been suspended for 15 minutes; enginestats gate says why." }
      - eval_time: 20m
        alertname: SearchGateDisconnected
        exp_alerts:
          - exp_labels: { job: app, instance: cut-off, severity: warning }
            exp_annotations: { summary: "The gate of cut-off cannot reach Valkey, so it shares no limits or suspensions with its peers." }

  - name: an operator's suspension and one tenant's losses raise nothing, and hide no outage
    interval: 1m
    input_series:
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="operator", search_status="ok"}'
        values: 0+60x5 300x35
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="operator", search_refusal_cause="suspended"}'
        values: 0x5 60+60x35
      - series: 'search_engine_paused_total{job="app", instance="a", search_engine_name="operator"}'
        values: _x6 60+60x35
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="resumed", search_status="ok"}'
        values: 0+60x5 300x20 360+60x14
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="resumed", search_refusal_cause="suspended"}'
        values: 0x5 600+600x20 12600x14
      - series: 'search_engine_paused_total{job="app", instance="a", search_engine_name="resumed"}'
        values: _x6 600+600x20 12600x14
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="shared", search_status="ok"}'
        values: 0+60x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="shared", search_status="error"}'
        values: 0+60x40
      - series: 'search_engine_tenant_losses_total{job="app", instance="a", search_engine_name="shared", search_tenant_loss="auth"}'
        values: 0+60x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="shared", search_status="rate_limited"}'
        values: 0+60x40
      - series: 'search_engine_tenant_losses_total{job="app", instance="a", search_engine_name="shared", search_tenant_loss="quota"}'
        values: 0+60x40
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="shared", search_refusal_cause="suspended"}'
        values: 0+60x40
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="shared", search_refusal_cause="quota"}'
        values: 0+60x40
      - series: 'search_engine_tenant_losses_total{job="app", instance="a", search_engine_name="shared", search_tenant_loss="refused"}'
        values: 0+120x40
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="one-tenant", search_status="error"}'
        values: 0x25 30x15
      - series: 'search_engine_tenant_losses_total{job="app", instance="a", search_engine_name="one-tenant", search_tenant_loss="auth"}'
        values: _x26 30x15
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="down-too", search_status="error"}'
        values: 0+60x40
      - series: 'search_engine_refusals_total{job="app", instance="a", search_engine_name="down-too", search_refusal_cause="rate"}'
        values: 0+600x40
      - series: 'search_engine_tenant_losses_total{job="app", instance="a", search_engine_name="down-too", search_tenant_loss="refused"}'
        values: 0+600x40
    alert_rule_test:
      - { eval_time: 30m, alertname: SearchEngineErrors, exp_alerts: [] }
      - { eval_time: 30m, alertname: SearchEngineThrottled, exp_alerts: [] }
      - { eval_time: 30m, alertname: SearchEngineRefused, exp_alerts: [] }
      - { eval_time: 30m, alertname: SearchEngineQuotaSpent, exp_alerts: [] }
      - eval_time: 8m
        alertname: SearchEngineDown
        exp_alerts: &only-the-outage
          - exp_labels: { job: app, search_engine_name: down-too, severity: critical }
            exp_annotations: { summary: "down-too answers no call: all fail, or are cancelled or refused." }
      - { eval_time: 27m, alertname: SearchEngineDown, exp_alerts: *only-the-outage }

  - name: a backup's hard queries raise nothing, and its ordinary ones still count
    interval: 1m
    input_series:
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="backup", search_status="ok"}'
        values: 0+100x200
      - series: 'search_engine_backup_total{job="app", instance="a", search_engine_name="backup", search_backup="ok"}'
        values: 0x120 50+50x80
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="backup", search_flag="empty"}'
        values: 0x120 46+46x80
      - series: 'search_engine_backup_total{job="app", instance="a", search_engine_name="backup", search_backup="empty"}'
        values: 0x120 46+46x80
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="backup", search_flag="off_topic"}'
        values: 0x120 46+46x80
      - series: 'search_engine_backup_total{job="app", instance="a", search_engine_name="backup", search_backup="off_topic"}'
        values: 0x120 46+46x80
      - series: 'search_engine_calls_total{job="app", instance="a", search_engine_name="broken", search_status="ok"}'
        values: 0+100x200
      - series: 'search_engine_backup_total{job="app", instance="a", search_engine_name="broken", search_backup="ok"}'
        values: 0x120 10+10x80
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="broken", search_flag="empty"}'
        values: 0x120 46+46x80
      - series: 'search_engine_backup_total{job="app", instance="a", search_engine_name="broken", search_backup="empty"}'
        values: 0x120 10+10x80
      - series: 'search_engine_flagged_total{job="app", instance="a", search_engine_name="broken", search_flag="off_topic"}'
        values: 0x120 46+46x80
      - series: 'search_engine_backup_total{job="app", instance="a", search_engine_name="broken", search_backup="off_topic"}'
        values: 0x120 10+10x80
    alert_rule_test:
      - eval_time: 175m
        alertname: SearchEngineEmpty
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: broken, severity: warning }
            exp_annotations: { summary: "40% of answers from broken are empty, far more than usual." }
      - eval_time: 175m
        alertname: SearchEngineOffTopic
        exp_alerts:
          - exp_labels: { job: app, search_engine_name: broken, severity: warning }
            exp_annotations: { summary: "40% of answers from broken have nothing to do with the query." }
