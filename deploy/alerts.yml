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
