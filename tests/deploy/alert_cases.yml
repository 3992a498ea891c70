# For `promtool test rules`. A series such as 0+60x90 rises by 60 a minute for 90 minutes.
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy server, with a few of each fault and replicas that drain
    interval: 1m
    input_series:
      - {series: 'up{job="fitserve", instance="a"}', values: 1x90}
      - {series: 'up{job="database", instance="c"}', values: 0x90}
      - {series: 'fitserve_requests_total{job="fitserve", route="/predict", status="200"}', values: 0+1000x90}
      - {series: 'fitserve_requests_total{job="fitserve", route="/predict", status="422"}', values: 0+20x90}
      - {series: 'fitserve_requests_total{job="fitserve", route="/predict", status="500"}', values: 0+1x90}
      - {series: 'fitserve_requests_total{job="fitserve", route="/ready", status="503"}', values: 0+50x90}
      - {series: 'fitserve_request_duration_seconds_bucket{job="fitserve", route="/predict", le="1.0"}', values: 0+999x90}
      - {series: 'fitserve_request_duration_seconds_bucket{job="fitserve", route="/predict", le="+Inf"}', values: 0+1000x90}
      - {series: 'fitserve_predictions_total{job="fitserve", model="iris", version="1", class="setosa"}', values: 0+1000x90}
      - {series: 'fitserve_refusals_total{job="fitserve", model="iris", field="petal_width"}', values: 0+20x90}
      - {series: 'fitserve_out_of_range_total{job="fitserve", model="iris", field="petal_width"}', values: 0+50x90}
      - {series: 'fitserve_live_version{job="fitserve", instance="a", model="iris"}', values: 1x40 2x49}
      - {series: 'fitserve_live_version{job="fitserve", instance="b", model="iris"}', values: 1x42 2x47}
      - {series: 'fitserve_record_failures_total{job="fitserve", instance="a"}', values: 0x40 3x49}
      - {series: 'fitserve_record_rows_total{job="fitserve", instance="a", result="written"}', values: 0+1000x90}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: a replica that stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="fitserve", instance="a"}', values: 1 0x9}
    alert_rule_test:
      - alertname: FitserveDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: fitserve, instance: a}
            exp_annotations:
              summary: Prometheus cannot scrape a. If it is running, check that the scrape sends an API key.

  - name: healthy pods in a job that scrapes every annotated pod
    interval: 1m
    input_series:
      - {series: 'up{job="kubernetes-pods", instance="a"}', values: 1x9}
      - {series: 'up{job="kubernetes-pods", instance="database"}', values: 0x9}
      - {series: 'fitserve_live_version{job="kubernetes-pods", instance="a", model="iris"}', values: 1x9}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[9m])', eval_time: 9m, exp_samples: []}

  - name: in that job, a pod that stops answering and one that never did
    interval: 1m
    input_series:
      - {series: 'up{job="pods", instance="a"}', values: 1 0x9}
      - {series: 'fitserve_live_version{job="pods", instance="a", model="iris"}', values: 1 stale}
      - {series: 'up{job="pods", instance="b", app_kubernetes_io_name="fitserve"}', values: 0x9}
    alert_rule_test:
      - alertname: FitserveDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: pods, instance: a}
            exp_annotations:
              summary: Prometheus cannot scrape a. If it is running, check that the scrape sends an API key.
          - exp_labels: {severity: critical, job: pods, instance: b, app_kubernetes_io_name: fitserve}
            exp_annotations:
              summary: Prometheus cannot scrape b. If it is running, check that the scrape sends an API key.

  - name: no replica at all
    alert_rule_test:
      - alertname: FitserveDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus cannot scrape any fitserve server. If it is running, check that the scrape sends an API key.

  - name: a server in trouble, whose probes outnumber its predictions
    interval: 1m
    input_series:
      - {series: 'fitserve_requests_total{job="fitserve", route="/health", status="200"}', values: 0+1000x30}
      - {series: 'fitserve_requests_total{job="fitserve", route="/predict", status="200"}', values: 0+90x30}
      - {series: 'fitserve_requests_total{job="fitserve", route="/predict", status="500"}', values: 0+5x30}
      - {series: 'fitserve_requests_total{job="fitserve", route="/predict", status="503"}', values: 0+5x30}
      - {series: 'fitserve_request_duration_seconds_bucket{job="fitserve", route="/predict", le="1.0"}', values: 0+90x30}
      - {series: 'fitserve_request_duration_seconds_bucket{job="fitserve", route="/predict", le="2.5"}', values: 0+100x30}
      - {series: 'fitserve_request_duration_seconds_bucket{job="fitserve", route="/predict", le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - alertname: FitserveFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: fitserve}
            exp_annotations: {summary: Over 1% of requests fail in the server. Its log says where.}
      - alertname: FitserveOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: fitserve}
            exp_annotations: {summary: Heavy requests are being turned away with 503. Add workers or replicas.}
      - alertname: FitserveSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: fitserve, route: /predict}
            exp_annotations: {summary: Over 1% of requests to /predict take more than a second.}

  - name: a new version that one replica cannot load
    interval: 1m
    input_series:
      - {series: 'fitserve_live_version{job="fitserve", instance="a", model="iris"}', values: 2x30}
      - {series: 'fitserve_live_version{job="fitserve", instance="b", model="iris"}', values: 1x30}
      - {series: 'fitserve_reload_failing{job="fitserve", instance="b", model="iris", reason="checksum"}', values: 1x30}
      - {series: 'fitserve_store_failing{job="fitserve", instance="b"}', values: 1x30}
    alert_rule_test:
      - alertname: FitserveStoreFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: fitserve}
            exp_annotations:
              summary: The model folder or bucket cannot be read, so no promotion or rollback arrives.
      - alertname: FitserveReloadFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: fitserve, model: iris, reason: checksum}
            exp_annotations:
              summary: The version of iris that should be live fails to load (checksum). Promote a sound one.
      - alertname: FitserveVersionsDiffer
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: fitserve, model: iris}
            exp_annotations: {summary: Replicas serve different versions of iris. Check their folders.}

  - name: a caller that has renamed one field and changed another's unit
    interval: 1m
    input_series:
      - {series: 'fitserve_requests_total{job="fitserve", route="/predict", status="200"}', values: 0+90x60}
      - {series: 'fitserve_requests_total{job="fitserve", route="/predict", status="422"}', values: 0+10x60}
      - {series: 'fitserve_refusals_total{job="fitserve", model="iris"}', values: 0+10x60}
      - {series: 'fitserve_predictions_total{job="fitserve", model="iris", version="1", class="setosa"}', values: 0+90x60}
      - {series: 'fitserve_out_of_range_total{job="fitserve", model="iris", field="petal_width"}', values: 0+45x60}
    alert_rule_test:
      - alertname: FitserveRefusingInput
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: fitserve, model: iris}
            exp_annotations:
              summary: iris refuses over 5% of all requests, for an unknown field or a malformed row. A caller may have changed.
      - alertname: FitserveOutOfRange
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: fitserve, model: iris, field: petal_width}
            exp_annotations:
              summary: In over 10% of rows for iris, petal_width is outside the training range. Check its unit, or train again.

  - name: a database that goes away, until one replica's buffer is full
    interval: 1m
    input_series:
      - {series: 'fitserve_record_failures_total{job="fitserve", instance="a"}', values: 0+60x30}
      - {series: 'fitserve_record_rows_total{job="fitserve", instance="a", result="dropped"}', values: 0x19 7x10}
      - {series: 'fitserve_record_rows_total{job="fitserve", instance="b", result="dropped"}', values: 0x30}
    alert_rule_test:
      - alertname: FitserveRecordFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: fitserve}
            exp_annotations:
              summary: The prediction log cannot be written, and rows wait in memory. The server's log says why.
      - {alertname: FitserveRecordDropping, eval_time: 19m, exp_alerts: []}
      - alertname: FitserveRecordDropping
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: critical, job: fitserve}
            exp_annotations:
              summary: Predictions are being left out of the prediction log, since its buffer is full.

  - name: a bin that has grown from a tenth of the rows to a half
    interval: 1m
    input_series:
      - {series: 'fitserve_drift_rows{job="fitserve", model="loans", version="1"}', values: 100x30}
      - {series: 'fitserve_drift_training_rows{job="fitserve", model="loans", version="1"}', values: 900x30}
      - {series: 'fitserve_drift_chance_limit{job="fitserve", model="loans", version="1", feature="age"}', values: 15x30}
      - {series: 'fitserve_drift_bin_rows{job="fitserve", model="loans", version="1", feature="age", bin="1"}', values: 50x30}
      - {series: 'fitserve_drift_training_share{job="fitserve", model="loans", version="1", feature="age", bin="1", watch="both"}', values: 0.1x30}
    alert_rule_test:
      - alertname: FitserveDrift
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: fitserve, model: loans, feature: age}
            exp_annotations:
              summary: age has changed since loans was trained. /models/loans/monitor says how.
