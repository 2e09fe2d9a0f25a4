# Each case stays just short of its alert for 15 minutes, and then goes past it.
rule_files: [alerts.yml]

tests:
  - name: memory
    interval: 1m
    input_series:
      - {series: 'stockade_runs_total{status="SUCCESS"}', values: '0+1000x30'}
      - {series: 'stockade_runs_total{status="MEMORY_LIMIT_EXCEEDED"}', values: '0+9x15 147+12x14'}
    alert_rule_test:
      - {eval_time: 15m, alertname: StockadeOutOfMemory, exp_alerts: []}
      - eval_time: 30m
        alertname: StockadeOutOfMemory
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: More than 1% of runs exceed their memory limit

  - name: timeouts
    interval: 1m
    input_series:
      - {series: 'stockade_runs_total{status="SUCCESS"}', values: '0+1000x30'}
      - {series: 'stockade_runs_total{status="TIMEOUT"}', values: '0+50x15 806+56x14'}
    alert_rule_test:
      - {eval_time: 15m, alertname: StockadeTimeouts, exp_alerts: []}
      - eval_time: 30m
        alertname: StockadeTimeouts
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: More than 5% of runs time out

  - name: crashes
    interval: 1m
    input_series:
      - {series: 'stockade_jail_crashes_total{instance="a"}', values: '0+0x28 1 1'}
    alert_rule_test:
      - {eval_time: 15m, alertname: StockadeJailCrashes, exp_alerts: []}
      - eval_time: 30m
        alertname: StockadeJailCrashes
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: Runs are ending in INTERNAL_ERROR; the log has each cause

  - name: pulls
    interval: 1m
    input_series:
      - {series: 'stockade_image_pull_failures_total{instance="a"}', values: '0+0x28 1 1'}
    alert_rule_test:
      - {eval_time: 15m, alertname: StockadeImagePullFailures, exp_alerts: []}
      - eval_time: 30m
        alertname: StockadeImagePullFailures
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: An image could not be pulled

  - name: backlog
    interval: 1m
    input_series:
      - {series: 'stockade_audit_lag_seconds{instance="a"}', values: '59+0x15 61+0x14'}
    alert_rule_test:
      - {eval_time: 15m, alertname: StockadeAuditBacklog, exp_alerts: []}
      - eval_time: 30m
        alertname: StockadeAuditBacklog
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: Audit records are not reaching the database
