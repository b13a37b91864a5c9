# Prometheus alert rules. docs/operations.md says what to do about each.
groups:
  - name: amend
    rules:
      - alert: AmendDown
        expr: absent(amend_database_up)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No replica of Amend is being scraped."}
      - alert: AmendDatabaseDown
        expr: min(amend_database_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A replica cannot reach Postgres or cannot write to it, so it can roll nothing back."}
      - alert: AmendRollbackIncomplete
        expr: sum(increase(amend_rollbacks_incomplete_total[15m])) > 0
        labels: {severity: critical}
        annotations: {summary: "A rollback was given up, so a workload may be unhealthy."}
      - alert: AmendWriteCrossed
        expr: sum(increase(amend_writes_crossed_total[15m])) > 0
        labels: {severity: critical}
        annotations: {summary: "A write to a site may have replaced someone else's."}
      - alert: AmendExpiryFailed
        expr: sum(increase(amend_expiries_failed_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "A change that was for a while could not be reverted."}
      - alert: AmendRolloutStopped
        expr: sum(increase(amend_rollouts_finished_total{state="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "A rollout was stopped by its failures."}
      - alert: AmendQueueStuck
        expr: max(amend_queue_oldest_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A change has been unfinished for over half an hour."}
      - alert: AmendThrottled
        expr: sum(rate(amend_arm_throttled_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "ARM keeps answering 429."}
      - alert: AmendServerErrors
        expr: sum(rate(amend_http_requests_total{code="500"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Requests keep failing inside Amend."}
      - alert: AmendAccessFileRejected
        expr: min(amend_config_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The access file is being refused, so an older one is in force."}
      - alert: AmendRuleGuardsNothing
        expr: max(amend_config_warnings) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A rule of the access file has no effect; GET /v1/status says which."}
      - alert: AmendSubscriberBehind
        expr: min by (subscriber) (amend_subscriber_lag_events) > 0 and sum by (subscriber) (increase(amend_subscriber_failures_total[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A subscriber is not taking its events."}
