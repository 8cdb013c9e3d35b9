# promtool test rules deploy/alerts.test.yml
# Every alert fires for the sick gateway, and none for the well one.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="qifeng",instance="sick"}', values: 0x20}
      - {series: 'qifeng_ready{check="store",instance="sick"}', values: 0x20}
      - {series: 'qifeng_refusals_total{stage="call",code="unavailable",instance="sick"}', values: 0+60x20}
      - {series: 'qifeng_alerts_total{instance="sick"}', values: 0x14 1x5}
      - {series: 'qifeng_tools_changed{route="/mcp",instance="sick"}', values: 1x20}
      - {series: 'qifeng_refusals_total{stage="admission",code="replayed",instance="sick"}', values: 0+120x20}
      - {series: 'qifeng_device_up{device="a",instance="sick"}', values: 0x20}
      - {series: 'qifeng_sign_duration_seconds_bucket{le="0.25",instance="sick"}', values: 0+50x20}
      - {series: 'qifeng_sign_duration_seconds_bucket{le="0.5",instance="sick"}', values: 0+100x20}
      - {series: 'qifeng_sign_duration_seconds_bucket{le="+Inf",instance="sick"}', values: 0+100x20}
      - {series: 'qifeng_seal_queue{instance="sick"}', values: 30x20}
      - {series: 'qifeng_seal_queue_limit{instance="sick"}', values: 100x20}
      - {series: 'qifeng_ledger_lag_seconds{instance="sick"}', values: 0.3x20}
      - {series: 'qifeng_recorders{instance="sick"}', values: 90x20}
      - {series: 'qifeng_recorders_limit{instance="sick"}', values: 100x20}
      - {series: 'qifeng_memory_held_bytes{app="erp",instance="sick"}', values: 35x20}
      - {series: 'qifeng_memory_held_bytes{app="crm",instance="sick"}', values: 30x20}
      - {series: 'qifeng_memory_limit_bytes{instance="sick"}', values: 100x20}
      - {series: 'qifeng_calls_total{route="/mcp",status="5xx",instance="sick"}', values: 0+10x20}
      - {series: 'qifeng_calls_total{route="/mcp",status="2xx",instance="sick"}', values: 0+100x20}
      - {series: 'qifeng_streams_ended_total{reason="aborted",instance="sick"}', values: 0+10x20}
      - {series: 'qifeng_streams_ended_total{reason="left",instance="sick"}', values: 0+100x20}
      - {series: 'qifeng_expiry_timestamp_seconds{kind="grant",instance="sick"}', values: 2000000x20}
      - {series: 'qifeng_expiry_timestamp_seconds{kind="crl",instance="sick"}', values: 3000x20}
      - {series: 'qifeng_config_reload_ok{instance="sick"}', values: 0x20}
      - {series: 'up{job="qifeng",instance="well"}', values: 1x20}
      - {series: 'qifeng_ready{check="store",instance="well"}', values: 1x20}
      - {series: 'qifeng_refusals_total{stage="call",code="unavailable",instance="well"}', values: 7x20}
      - {series: 'qifeng_alerts_total{instance="well"}', values: 1x20}
      - {series: 'qifeng_tools_changed{route="/mcp",instance="well"}', values: 0x20}
      - {series: 'qifeng_refusals_total{stage="admission",code="replayed",instance="well"}', values: 0+6x20}
      - {series: 'qifeng_device_up{device="a",instance="well"}', values: 1x20}
      - {series: 'qifeng_sign_duration_seconds_bucket{le="0.25",instance="well"}', values: 0+100x20}
      - {series: 'qifeng_sign_duration_seconds_bucket{le="0.5",instance="well"}', values: 0+100x20}
      - {series: 'qifeng_sign_duration_seconds_bucket{le="+Inf",instance="well"}', values: 0+100x20}
      - {series: 'qifeng_seal_queue{instance="well"}', values: 20x20}
      - {series: 'qifeng_seal_queue_limit{instance="well"}', values: 100x20}
      - {series: 'qifeng_ledger_lag_seconds{instance="well"}', values: 0.01x20}
      - {series: 'qifeng_recorders{instance="well"}', values: 70x20}
      - {series: 'qifeng_recorders_limit{instance="well"}', values: 100x20}
      - {series: 'qifeng_memory_held_bytes{app="erp",instance="well"}', values: 25x20}
      - {series: 'qifeng_memory_held_bytes{app="crm",instance="well"}', values: 30x20}
      - {series: 'qifeng_memory_limit_bytes{instance="well"}', values: 100x20}
      - {series: 'qifeng_calls_total{route="/mcp",status="5xx",instance="well"}', values: 0+1x20}
      - {series: 'qifeng_calls_total{route="/mcp",status="2xx",instance="well"}', values: 0+100x20}
      - {series: 'qifeng_streams_ended_total{reason="aborted",instance="well"}', values: 0+1x20}
      - {series: 'qifeng_streams_ended_total{reason="left",instance="well"}', values: 0+100x20}
      - {series: 'qifeng_expiry_timestamp_seconds{kind="grant",instance="well"}', values: 3000000x20}
      - {series: 'qifeng_expiry_timestamp_seconds{kind="crl",instance="well"}', values: 86400x20}
      - {series: 'qifeng_config_reload_ok{instance="well"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples:
          - {labels: '{alertname="QifengDown",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengNotReady",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengUnavailable",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengSecurityAlert",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengToolChanged",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengForgedRequests",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengDeviceOut",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengSigningSlow",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengSealQueueFilling",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengLedgerSlow",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengRecordersRunningOut",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengMemoryRunningOut",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengCallsFailing",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengStreamsFailing",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengExpiresSoon",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengExpiresNow",instance="sick"}', value: 1}
          - {labels: '{alertname="QifengReloadRefused",instance="sick"}', value: 1}
