# promtool test rules alerts_test.yml: each alert is quiet at first, and fires later.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'amend_database_up', values: 1x9}
    alert_rule_test:
      - {alertname: AmendDown, eval_time: 8m}
      - alertname: AmendDown
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: {summary: "No replica of Amend is being scraped."}}]
  - interval: 1m
    input_series:
      - {series: 'amend_database_up', values: 1x9 0x30}
    alert_rule_test:
      - {alertname: AmendDatabaseDown, eval_time: 8m}
      - alertname: AmendDatabaseDown
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: {summary: "A replica cannot reach Postgres or cannot write to it, so it can roll nothing back."}}]
  - interval: 1m
    input_series:
      - {series: 'amend_rollbacks_incomplete_total', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: AmendRollbackIncomplete, eval_time: 8m}
      - alertname: AmendRollbackIncomplete
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: {summary: "A rollback was given up, so a workload may be unhealthy."}}]
  - interval: 1m
    input_series:
      - {series: 'amend_writes_crossed_total', values: 0x20 1x20}
      - {series: 'amend_expiries_failed_total', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: AmendExpiryFailed, eval_time: 8m}
      - alertname: AmendExpiryFailed
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: warning}, exp_annotations: {summary: "A change that was for a while could not be reverted."}}]
      - {alertname: AmendWriteCrossed, eval_time: 8m}
      - alertname: AmendWriteCrossed
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: critical}, exp_annotations: {summary: "A write to a site may have replaced someone else's."}}]
  - interval: 1m
    input_series:
      - {series: 'amend_rollouts_finished_total{state="failed"}', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: AmendRolloutStopped, eval_time: 8m}
      - alertname: AmendRolloutStopped
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: warning}, exp_annotations: {summary: "A rollout was stopped by its failures."}}]
  - interval: 1m
    input_series:
      - {series: 'amend_queue_oldest_seconds', values: 600+60x40}
    alert_rule_test:
      - {alertname: AmendQueueStuck, eval_time: 8m}
      - alertname: AmendQueueStuck
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: warning}, exp_annotations: {summary: "A change has been unfinished for over half an hour."}}]
  - interval: 1m
    input_series:
      - {series: 'amend_arm_throttled_total{class="read"}', values: 0x9 10+10x30}
    alert_rule_test:
      - {alertname: AmendThrottled, eval_time: 8m}
      - alertname: AmendThrottled
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: warning}, exp_annotations: {summary: "ARM keeps answering 429."}}]
  - interval: 1m
    input_series:
      - {series: 'amend_http_requests_total{code="500"}', values: 0x9 1+1x30}
    alert_rule_test:
      - {alertname: AmendServerErrors, eval_time: 8m}
      - alertname: AmendServerErrors
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: warning}, exp_annotations: {summary: "Requests keep failing inside Amend."}}]
  - interval: 1m
    input_series:
      - {series: 'amend_config_valid', values: 1x9 0x30}
    alert_rule_test:
      - {alertname: AmendAccessFileRejected, eval_time: 8m}
      - alertname: AmendAccessFileRejected
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: warning}, exp_annotations: {summary: "The access file is being refused, so an older one is in force."}}]
  - interval: 1m
    input_series:
      - {series: 'amend_subscriber_lag_events{subscriber="portal"}', values: 0x9 5x30}
      - {series: 'amend_subscriber_failures_total{subscriber="portal"}', values: 0x9 1+1x30}
    alert_rule_test:
      - {alertname: AmendSubscriberBehind, eval_time: 8m}
      - alertname: AmendSubscriberBehind
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: warning, subscriber: portal}, exp_annotations: {summary: "A subscriber is not taking its events."}}]
  - interval: 1m
    input_series:
      - {series: 'amend_config_warnings', values: 0x9 1x30}
    alert_rule_test:
      - {alertname: AmendRuleGuardsNothing, eval_time: 8m}
      - alertname: AmendRuleGuardsNothing
        eval_time: 30m
        exp_alerts: [{exp_labels: {severity: warning}, exp_annotations: {summary: "A rule of the access file has no effect; GET /v1/status says which."}}]
