# Run with: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: down, and then loading
    interval: 1m
    input_series:
      - series: up{job="limitd",instance="a"}
        values: 1 0 1 0 0 0 1 1 1 1 1
      - series: limitd_ready{job="limitd",instance="a"}
        values: 1 _ 1 _ _ _ 1 0 0 0 1
    alert_rule_test:
      - eval_time: 2m
        alertname: LimitdDown
        exp_alerts: []
      - eval_time: 5m
        alertname: LimitdDown
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: critical}
            exp_annotations:
              summary: limitd on a is down or still loading, so callers fail open or closed.
      - eval_time: 6m
        alertname: LimitdDown
        exp_alerts: []
      - eval_time: 9m
        alertname: LimitdDown
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: critical}
            exp_annotations:
              summary: limitd on a is down or still loading, so callers fail open or closed.

  - name: a replica that follows its primary is not down
    interval: 1m
    input_series:
      - series: limitd_ready{job="limitd",instance="a"}
        values: 0x10
      - series: limitd_primary_link_up{job="limitd",instance="a"}
        values: 1x10
    alert_rule_test:
      - eval_time: 9m
        alertname: LimitdDown
        exp_alerts: []

  - name: a jump and a new policy alert, but a steady or a quiet one does not
    interval: 1m
    input_series:
      - series: limitd_policy_decisions_total{job="limitd",instance="a",policy="jump",result="allowed"}
        values: 0+600x150
      - series: limitd_policy_decisions_total{job="limitd",instance="a",policy="jump",result="denied"}
        values: 0+0x120 600+600x29
      - series: limitd_policy_decisions_total{job="limitd",instance="a",policy="steady",result="allowed"}
        values: 0+600x150
      - series: limitd_policy_decisions_total{job="limitd",instance="a",policy="steady",result="denied"}
        values: 0+600x150
      - series: limitd_policy_decisions_total{job="limitd",instance="a",policy="quiet",result="allowed"}
        values: 0+5x150
      - series: limitd_policy_decisions_total{job="limitd",instance="a",policy="quiet",result="denied"}
        values: 0+0x120 5+5x29
      - series: limitd_policy_decisions_total{job="limitd",instance="a",policy="new",result="allowed"}
        values: _x120 0+200x30
      - series: limitd_policy_decisions_total{job="limitd",instance="a",policy="new",result="denied"}
        values: _x120 0+600x30
    alert_rule_test:
      - eval_time: 125m
        alertname: LimitdPolicyDeniesUnusuallyOften
        exp_alerts: []
      - eval_time: 145m
        alertname: LimitdPolicyDeniesUnusuallyOften
        exp_alerts:
          - exp_labels: {job: limitd, policy: jump, severity: warning}
            exp_annotations:
              summary: Policy jump denies 50% of its calls. The status page shows whose.
          - exp_labels: {job: limitd, policy: new, severity: warning}
            exp_annotations:
              summary: Policy new denies 75% of its calls. The status page shows whose.

  - name: modes left off
    interval: 1m
    input_series:
      - series: limitd_mode{job="limitd",instance="a",mode="enforce"}
        values: 1+0x70 0+0x70
      - series: limitd_mode{job="limitd",instance="a",mode="off"}
        values: 0+0x70 1+0x70
      - series: limitd_policy_mode{job="limitd",instance="a",policy="api",mode="off"}
        values: 1+0x70
      - series: limitd_policy_mode{job="limitd",instance="a",policy="trial",mode="shadow"}
        values: 1+0x70
    alert_rule_test:
      - eval_time: 59m
        alertname: LimitdPolicyLeftOff
        exp_alerts: []
      - eval_time: 61m
        alertname: LimitdPolicyLeftOff
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: warning, policy: api, mode: "off"}
            exp_annotations:
              summary: Policy api has been off for an hour on a.
      - eval_time: 70m
        alertname: LimitdNotEnforcing
        exp_alerts: []
      - eval_time: 135m
        alertname: LimitdNotEnforcing
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: warning, mode: "off"}
            exp_annotations:
              summary: limitd on a has been in off mode for an hour. CONFIG SET mode enforce ends that.

  - name: memory fills up
    interval: 1m
    input_series:
      - series: limitd_memory_used_bytes{job="limitd",instance="a"}
        values: 79+0x10 85+0x10
      - series: limitd_memory_max_bytes{job="limitd",instance="a"}
        values: 100+0x21
    alert_rule_test:
      - eval_time: 10m
        alertname: LimitdMemoryNearCap
        exp_alerts: []
      - eval_time: 17m
        alertname: LimitdMemoryNearCap
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: warning}
            exp_annotations:
              summary: limitd on a uses 85% of its memory cap. New keys stop at 90%.

  - name: undecided calls, but not the few of a restart
    interval: 1m
    input_series:
      - series: limitd_errors_total{job="limitd",instance="a",code="OOM"}
        values: 0+0x10 5+5x5 30+0x20
      - series: limitd_http_requests_total{job="limitd",instance="a",endpoint="gate",outcome="unavailable"}
        values: 0 9+0x25 10+5x9
    alert_rule_test:
      - eval_time: 3m
        alertname: LimitdCannotDecide
        exp_alerts: []
      - eval_time: 16m
        alertname: LimitdCannotDecide
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: critical}
            exp_annotations:
              summary: limitd on a is full or loading, and leaves calls undecided.
      - eval_time: 25m
        alertname: LimitdCannotDecide
        exp_alerts: []
      - eval_time: 35m
        alertname: LimitdCannotDecide
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: critical}
            exp_annotations:
              summary: limitd on a is full or loading, and leaves calls undecided.

  - name: refused connections
    interval: 1m
    input_series:
      - series: limitd_connections_refused_total{job="limitd",instance="a"}
        values: 0+0x5 3+0x20
      - series: limitd_http_connections_refused_total{job="limitd",instance="a"}
        values: 0+0x20 1+0x5
    alert_rule_test:
      - eval_time: 7m
        alertname: LimitdRefusesConnections
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: warning}
            exp_annotations:
              summary: limitd on a is at --max-clients or --max-http-clients.
      - eval_time: 18m
        alertname: LimitdRefusesConnections
        exp_alerts: []
      - eval_time: 22m
        alertname: LimitdRefusesConnections
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: warning}
            exp_annotations:
              summary: limitd on a is at --max-clients or --max-http-clients.

  - name: snapshots fail once, then for good, then hang
    interval: 1m
    input_series:
      - series: limitd_snapshot_failing{job="limitd",instance="a"}
        values: 0 1 0 1 1 1 0+0x10
      - series: limitd_snapshot_age_seconds{job="limitd",instance="a"}
        values: 0+0x6 60+60x9
    alert_rule_test:
      - eval_time: 2m
        alertname: LimitdSnapshotsFailing
        exp_alerts: []
      - eval_time: 5m
        alertname: LimitdSnapshotsFailing
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: critical}
            exp_annotations:
              summary: limitd on a cannot save, so a restart would lose usage. Its log has the cause.
      - eval_time: 8m
        alertname: LimitdSnapshotsFailing
        exp_alerts: []
      - eval_time: 15m
        alertname: LimitdSnapshotsFailing
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: critical}
            exp_annotations:
              summary: limitd on a cannot save, so a restart would lose usage. Its log has the cause.

  - name: a bad policy file
    interval: 1m
    input_series:
      - series: limitd_policy_file_failed{job="limitd",instance="a"}
        values: 0 1+0x9
    alert_rule_test:
      - eval_time: 4m
        alertname: LimitdPolicyFileRefused
        exp_alerts: []
      - eval_time: 7m
        alertname: LimitdPolicyFileRefused
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: warning}
            exp_annotations:
              summary: limitd on a refused its policy file, and will not start again until it is fixed.

  - name: a full edge that loses its upstream
    interval: 1m
    input_series:
      - series: limitd_upstream_slots_down{job="limitd",instance="a"}
        values: 0 256 0 0 0 16384+0x5
      - series: limitd_upstream_up{job="limitd",instance="a"}
        values: 1+0x4 0+0x5
      - series: limitd_memory_used_bytes{job="limitd",instance="a"}
        values: 90+0x10
      - series: limitd_memory_max_bytes{job="limitd",instance="a"}
        values: 100+0x10
    alert_rule_test:
      - eval_time: 4m
        alertname: LimitdEdgeWithoutUpstream
        exp_alerts: []
      - eval_time: 8m
        alertname: LimitdEdgeWithoutUpstream
        exp_alerts:
          - exp_labels: {job: limitd, instance: a, severity: critical}
            exp_annotations:
              summary: The edge on a goes without its upstream, and follows --upstream-down.
      - eval_time: 8m
        alertname: LimitdMemoryNearCap
        exp_alerts: []
