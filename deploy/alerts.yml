# Prometheus alert rules for fitserve.
groups:
  - name: fitserve
    rules:
      # A target is fitserve by its job's name, by its pod's label, or by what it has exported.
      - alert: FitserveDown
        expr: |
          (
            up{job=~".*fitserve.*"}
              or up{app_kubernetes_io_name="fitserve"}
              or up and on (job, instance) last_over_time(fitserve_live_version[1d])
          ) == 0
          or absent(
            up{job=~".*fitserve.*"} or up{app_kubernetes_io_name="fitserve"} or fitserve_live_version
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            Prometheus cannot scrape {{ or $labels.instance "any fitserve server" }}.
            If it is running, check that the scrape sends an API key.

      - alert: FitserveFailing
        expr: |
          sum by (job) (rate(fitserve_requests_total{status=~"5..", status!="503"}[5m]))
            / sum by (job) (rate(fitserve_requests_total{route!~"/health|/ready|/metrics"}[5m]))
            > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests fail in the server. Its log says where.

      - alert: FitserveOverloaded
        expr: |
          sum by (job) (rate(fitserve_requests_total{status="503", route!~".*(ready|ping)"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Heavy requests are being turned away with 503. Add workers or replicas.

      # Raise this limit if you send large batches.
      - alert: FitserveSlow
        expr: |
          histogram_quantile(0.99, sum by (job, route, le) (
            rate(fitserve_request_duration_seconds_bucket[5m])
          )) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of requests to {{ $labels.route }} take more than a second.

      - alert: FitserveReloadFailing
        expr: max by (job, model, reason) (fitserve_reload_failing) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: >-
            The version of {{ $labels.model }} that should be live fails to load
            ({{ $labels.reason }}). Promote a sound one.

      - alert: FitserveStoreFailing
        expr: max by (job) (fitserve_store_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The model folder or bucket cannot be read, so no promotion or rollback arrives.

      - alert: FitserveVersionsDiffer
        expr: |
          max by (job, model) (fitserve_live_version) != min by (job, model) (fitserve_live_version)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replicas serve different versions of {{ $labels.model }}. Check their folders.

      # A refusal is a request and a prediction is a row, so the share is taken among requests.
      - alert: FitserveRefusingInput
        expr: |
          sum by (job, model, field) (rate(fitserve_refusals_total[10m]))
            / on (job) group_left
          sum by (job) (rate(fitserve_requests_total{route!~"/health|/ready|/metrics"}[10m]))
            > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.model }} refuses over 5% of all requests, for
            {{ or $labels.field "an unknown field or a malformed row" }}. A caller may have changed.

      - alert: FitserveOutOfRange
        expr: |
          sum by (job, model, field) (rate(fitserve_out_of_range_total[30m]))
            / on (job, model) group_left
          sum by (job, model) (rate(fitserve_predictions_total[30m]))
            > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            In over 10% of rows for {{ $labels.model }}, {{ $labels.field }} is outside the training
            range. Check its unit, or train again.

      - alert: FitserveRecordFailing
        expr: sum by (job) (rate(fitserve_record_failures_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The prediction log cannot be written, and rows wait in memory. The server's log says why.

      - alert: FitserveRecordDropping
        expr: sum by (job) (increase(fitserve_record_rows_total{result="dropped"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Predictions are being left out of the prediction log, since its buffer is full.

  # The monitor route's rule, on the counts of all replicas together. Replicas that each see one
  # region may each differ from training when their sum does not.
  - name: fitserve-drift
    rules:
      - record: fitserve:live_rows
        expr: sum by (job, model, version) (fitserve_drift_rows)

      - record: fitserve:training_rows
        expr: max by (job, model, version) (fitserve_drift_training_rows)

      - record: fitserve:live_share
        expr: |
          sum by (job, model, version, feature, bin) (fitserve_drift_bin_rows)
            / on (job, model, version) group_left fitserve:live_rows

      - record: fitserve:training_share
        expr: max by (job, model, version, feature, bin) (fitserve_drift_training_share)

      # Live rows repeat, so they count as no more than a third of training's, or 200. For
      # predictions that have vanished, they count as up to all of training's.
      - record: fitserve:most_evidence
        expr: |
          clamp_min(
            0 * (fitserve:live_share{feature="(prediction)"} < 0.1 * fitserve:training_share)
              + on (job, model, version) group_left fitserve:training_rows
            or 0 * fitserve:live_share
              + on (job, model, version) group_left fitserve:training_rows / 3,
            200
          )

      - record: fitserve:evidence_rows
        expr: |
          fitserve:most_evidence < on (job, model, version) group_left fitserve:live_rows
            or 0 * fitserve:most_evidence + on (job, model, version) group_left fitserve:live_rows

      - record: fitserve:pooled_share
        expr: |
          (
            fitserve:live_share * fitserve:evidence_rows
            + fitserve:training_share * on (job, model, version) group_left fitserve:training_rows
          ) / (fitserve:evidence_rows + on (job, model, version) group_left fitserve:training_rows)

      - record: fitserve:g_statistic
        expr: |
          2 * (
            fitserve:live_share * ln((fitserve:live_share + 1e-12) / fitserve:pooled_share)
            + (1 - fitserve:live_share)
              * ln((1 - fitserve:live_share + 1e-12) / (1 - fitserve:pooled_share))
          ) * fitserve:evidence_rows
          + 2 * (
            fitserve:training_share * ln((fitserve:training_share + 1e-12) / fitserve:pooled_share)
            + (1 - fitserve:training_share)
              * ln((1 - fitserve:training_share + 1e-12) / (1 - fitserve:pooled_share))
          ) * on (job, model, version) group_left fitserve:training_rows

      - record: fitserve:odds_ratio
        expr: |
          fitserve:live_share * (1 - fitserve:training_share)
            / (fitserve:training_share * (1 - fitserve:live_share))

      - record: fitserve:change
        expr: abs(fitserve:live_share - fitserve:training_share)

      - alert: FitserveDrift
        expr: |
          max by (job, model, feature) (
            (
              fitserve:change > 0.015
              or (fitserve:change > 0.005 or fitserve:change{feature="(prediction)"})
                and (fitserve:odds_ratio > 4 or fitserve:odds_ratio < 1 / 4)
            )
            and (
              fitserve:odds_ratio > 1.6 and on (job, model, version, feature, bin)
                fitserve_drift_training_share{watch!="neither"}
              or fitserve:odds_ratio < 1 / 1.6 and on (job, model, version, feature, bin)
                fitserve_drift_training_share{watch="both"}
            )
            and fitserve:g_statistic > on (job, model, version, feature) group_left
              max by (job, model, version, feature) (fitserve_drift_chance_limit)
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.feature }} has changed since {{ $labels.model }} was trained.
            /models/{{ $labels.model }}/monitor says how.
