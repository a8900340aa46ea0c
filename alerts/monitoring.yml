# Alerts on trouble that keeps gputld from reading or evaluating the GPUs.
# An expression that is marked as shared must agree with internal/fleet/promql, whose test says if it does not.
groups:
  - name: gputl-monitoring
    rules:
      # This record finds gputld's targets under any job name, by a metric that gputld always exports.
      # It remembers a target for as long as that is down.
      - record: instance:gpu_exporter:known
        expr: |
          gpu_driver_paused * 0
          or (instance:gpu_exporter:known and on (job, instance) up == 0)

      # A target that has never been up is not in the record, so it is recognised by the name of its job.
      # Shared: the exporters that are down.
      - alert: GPUExporterDown
        expr: |
          up == 0 and on (job, instance) instance:gpu_exporter:known
          or up{job=~".*gputl.*"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "gputld on {{ $labels.instance }} cannot be scraped, so the health of its GPUs is not known."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpuexporterdown

      # This alert waits because a boot or a driver upgrade takes minutes. During a pause the metric is absent.
      - alert: GPUDriverDown
        expr: gpu_driver_up == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "gputld on {{ $labels.instance }} cannot use the NVIDIA driver."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpudriverdown

      # Shared: the GPUs that are unknown.
      - alert: GPUUnknown
        expr: |
          gpu_health_state{state="unknown"} == 1
          and on (job, instance) gpu_driver_up == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            The health of GPU {{ or $labels.gpu $labels.uuid }} of {{ $labels.instance }} is unknown, although the
            driver works.
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpuunknown

      - alert: GPUStateFolderUnusable
        expr: gpu_health_store_error or gpu_registration_store_error
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            gputld on {{ $labels.instance }} cannot use its state folder: {{ $labels.reason }}. A restart would lose
            what it has not stored.
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpustatefolderunusable

      - alert: GPUKernelLogUnreadable
        expr: gpu_kernel_log_error
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            gputld on {{ $labels.instance }} cannot read the kernel log: {{ $labels.reason }}. It may miss faults.
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpukernellogunreadable

      - alert: GPUPolicyNotLoaded
        expr: gpu_policy_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The policy folder of {{ $labels.instance }} has an error, so gputld keeps the last good policy, if it had
            one.
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpupolicynotloaded

      - alert: GPUPolicyFailing
        expr: increase(gpu_policy_errors_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The policy rule {{ $labels.rule }} keeps ending with an error on {{ $labels.instance }}."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpupolicyfailing
