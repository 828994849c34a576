# Alert rules for limitd. LimitdDown expects the scrape job to be named limitd.
groups:
  - name: limitd
    rules:
      - alert: LimitdDown
        # A replica that follows its primary is not ready, and is well.
        expr: up{job="limitd"} == 0 or (limitd_ready == 0 unless limitd_primary_link_up == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "limitd on {{ $labels.instance }} is down or still loading, so callers fail open or closed."

      - alert: LimitdEdgeWithoutUpstream
        expr: limitd_upstream_slots_down > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The edge on {{ $labels.instance }} goes without its upstream, and follows --upstream-down."

      # The policy denies at least one call a second, and a share that is 10 points above twice its
      # usual one. A policy with no past counts as never having denied.
      - alert: LimitdPolicyDeniesUnusuallyOften
        expr: |
          sum by (job, policy) (rate(limitd_policy_decisions_total{result="denied"}[5m]))
            / sum by (job, policy) (rate(limitd_policy_decisions_total[5m]))
          > 0.1 + 2 * (
              sum by (job, policy) (increase(limitd_policy_decisions_total{result="denied"}[6h] offset 1h))
                / (sum by (job, policy) (increase(limitd_policy_decisions_total[6h] offset 1h)) > 0)
              or 0 * sum by (job, policy) (limitd_policy_decisions_total)
            )
          and sum by (job, policy) (rate(limitd_policy_decisions_total{result="denied"}[5m])) >= 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Policy {{ $labels.policy }} denies {{ $value | humanizePercentage }} of its calls. The status page shows whose."

      - alert: LimitdNotEnforcing
        expr: limitd_mode{mode!="enforce"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "limitd on {{ $labels.instance }} has been in {{ $labels.mode }} mode for an hour. CONFIG SET mode enforce ends that."

      - alert: LimitdPolicyLeftOff
        expr: limitd_policy_mode{mode="off"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Policy {{ $labels.policy }} has been off for an hour on {{ $labels.instance }}."

      - alert: LimitdMemoryNearCap
        # An edge fills its memory with what it can ask for again.
        expr: limitd_memory_used_bytes / limitd_memory_max_bytes > 0.8 unless limitd_upstream_up
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "limitd on {{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory cap. New keys stop at 90%."

      - alert: LimitdCannotDecide
        expr: |
          sum by (job, instance) (increase(limitd_errors_total{code="OOM"}[2m])) > 0
          or sum by (job, instance) (increase(limitd_http_requests_total{outcome="unavailable"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "limitd on {{ $labels.instance }} is full or loading, and leaves calls undecided."

      - alert: LimitdRefusesConnections
        expr: increase(limitd_connections_refused_total[5m]) + increase(limitd_http_connections_refused_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "limitd on {{ $labels.instance }} is at --max-clients or --max-http-clients."

      # The age also catches a disk that hangs and never fails.
      - alert: LimitdSnapshotsFailing
        expr: limitd_snapshot_failing == 1 or limitd_snapshot_age_seconds > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "limitd on {{ $labels.instance }} cannot save, so a restart would lose usage. Its log has the cause."

      - alert: LimitdPolicyFileRefused
        expr: limitd_policy_file_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "limitd on {{ $labels.instance }} refused its policy file, and will not start again until it is fixed."
