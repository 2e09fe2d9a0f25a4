# Prometheus alert rules. Test them with: promtool test rules alerts_test.yml
groups:
  - name: stockade
    rules:
      - alert: StockadeOutOfMemory
        expr: >
          sum(rate(stockade_runs_total{status="MEMORY_LIMIT_EXCEEDED"}[5m])) / sum(rate(stockade_runs_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of runs exceed their memory limit

      - alert: StockadeTimeouts
        expr: >
          sum(rate(stockade_runs_total{status="TIMEOUT"}[5m])) / sum(rate(stockade_runs_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than 5% of runs time out

      - alert: StockadeJailCrashes
        expr: sum by (instance) (increase(stockade_jail_crashes_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Runs are ending in INTERNAL_ERROR; the log has each cause

      - alert: StockadeImagePullFailures
        expr: sum by (instance) (increase(stockade_image_pull_failures_total[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: An image could not be pulled

      - alert: StockadeAuditBacklog
        expr: max by (instance) (stockade_audit_lag_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Audit records are not reaching the database
