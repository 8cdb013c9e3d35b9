# Prometheus rules for gateways scraped under the job "qifeng".
# docs/operators/operations.md says what to do for each alert.
groups:
  - name: qifeng
    rules:
      - alert: QifengDown
        expr: up{job="qifeng"} == 0 or absent(up{job="qifeng"})
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The gateway cannot be scraped"}
      - alert: QifengNotReady
        expr: qifeng_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The {{ $labels.check }} check fails, so calls are refused"}
      - alert: QifengUnavailable
        expr: sum without (stage, code) (rate(qifeng_refusals_total{code="unavailable"}[2m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Requests are refused as unavailable"}
      - alert: QifengSecurityAlert
        expr: increase(qifeng_alerts_total[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: "The log has a line marked alert=true"}
      - alert: QifengToolChanged
        expr: qifeng_tools_changed > 0
        labels: {severity: warning}
        annotations: {summary: "A tool on {{ $labels.route }} differs from its pin"}
      - alert: QifengForgedRequests
        expr: sum without (stage, code) (rate(qifeng_refusals_total{code=~"bad_signature|body_mismatch|replayed"}[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Requests are forged, altered or replayed"}
      - alert: QifengDeviceOut
        expr: qifeng_device_up == 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The device {{ $labels.device }} is out of use"}
      - alert: QifengSigningSlow
        expr: histogram_quantile(0.99, rate(qifeng_sign_duration_seconds_bucket[5m])) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Signatures take over 250 ms"}
      - alert: QifengSealQueueFilling
        expr: qifeng_seal_queue / qifeng_seal_queue_limit > 0.25
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Seals are asked for faster than they are signed"}
      - alert: QifengLedgerSlow
        expr: avg_over_time(qifeng_ledger_lag_seconds[2m]) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Durable writes take over 250 ms"}
      - alert: QifengRecordersRunningOut
        expr: qifeng_recorders / qifeng_recorders_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 80% of the recorders are taken"}
      - alert: QifengMemoryRunningOut
        expr: sum without (app) (qifeng_memory_held_bytes) / qifeng_memory_limit_bytes > 0.6
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Open calls hold over 60% of limits.memory"}
      - alert: QifengCallsFailing
        expr: >-
          sum without (status) (rate(qifeng_calls_total{status="5xx"}[5m]))
          / sum without (status) (rate(qifeng_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of the calls to {{ $labels.route }} fail"}
      - alert: QifengStreamsFailing
        expr: >-
          sum without (reason) (rate(qifeng_streams_ended_total{reason=~"upstream_error|unavailable|aborted"}[5m]))
          / sum without (reason) (rate(qifeng_streams_ended_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of the streams end in a failure"}
      - alert: QifengExpiresSoon
        expr: qifeng_expiry_timestamp_seconds{kind!="crl"} - time() < 30 * 86400
        labels: {severity: warning}
        annotations: {summary: "Under 30 days are left for {{ $labels.kind }} {{ $labels.name }}"}
      - alert: QifengExpiresNow
        expr: >-
          qifeng_expiry_timestamp_seconds{kind=~"bank_key|certificate"} - time() < 3 * 86400
          or qifeng_expiry_timestamp_seconds{kind="crl"} - time() < 3600
        labels: {severity: critical}
        annotations: {summary: "Time is running out for {{ $labels.kind }} {{ $labels.name }}"}
      - alert: QifengReloadRefused
        expr: qifeng_config_reload_ok == 0
        labels: {severity: warning}
        annotations: {summary: "The config on disk was refused"}
      - alert: QifengManualQueue
        expr: qifeng_dispatch_manual_tasks > 0
        labels: {severity: critical}
        annotations: {summary: "Tasks wait for an operator: run qifeng dispatch list"}
      - alert: QifengTasksStalled
        expr: qifeng_dispatch_stalest_seconds > 900
        labels: {severity: warning}
        annotations: {summary: "A queued task has shown no progress for 15 minutes"}
      - alert: QifengPaymentsOverdue
        expr: qifeng_payments_overdue > 0
        labels: {severity: critical}
        annotations: {summary: "A payment's outcome has been unknown for too long: run qifeng payments list"}
      - alert: QifengAssetsOverdue
        expr: qifeng_assets_overdue_packages > 0
        labels: {severity: warning}
        annotations: {summary: "An asset is due for review, or has expired: run qifeng assets list --due"}
      - alert: QifengDatabaseDown
        expr: qifeng_database_down == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The services' database does not answer"}
