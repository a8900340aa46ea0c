# Trouble that keeps gputld from seeing or judging.
groups:
  - name: gputl-monitoring
    rules:
      # This finds gputld's targets under any job name, and remembers one for as long as it is down.
      - record: instance:gpu_exporter:known
        expr: |
          gpu_driver_paused * 0
          or (instance:gpu_exporter:known and on (job, instance) up == 0)

      - alert: GPUExporterDown
        expr: |
          up == 0 and on (job, instance) instance:gpu_exporter:known
          or up{job=~".*gputl.*"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "gputld on {{ $labels.instance }} cannot be scraped."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpuexporterdown

      # A boot or an upgrade takes minutes. During a pause the metric is absent.
      - alert: GPUDriverDown
        expr: gpu_driver_up == 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "gputld on {{ $labels.instance }} cannot use the NVIDIA driver."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpudriverdown

      - alert: GPUUnknown
        expr: |
          gpu_health_state{state="unknown"} == 1
          and on (job, instance) gpu_driver_up == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "GPU {{ or $labels.gpu $labels.uuid }} of {{ $labels.instance }} cannot be seen, although the driver works."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpuunknown

      - alert: GPUStateFolderUnusable
        expr: gpu_health_store_error or gpu_registration_store_error
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "gputld on {{ $labels.instance }} cannot use its state folder: {{ $labels.reason }}."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpustatefolderunusable

      - alert: GPUKernelLogUnreadable
        expr: gpu_kernel_log_error
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "gputld on {{ $labels.instance }} cannot read the kernel log: {{ $labels.reason }}."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpukernellogunreadable

      - alert: GPUPolicyNotLoaded
        expr: gpu_policy_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The policy folder of {{ $labels.instance }} has an error, so it is not in force."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpupolicynotloaded

      - alert: GPUPolicyFailing
        expr: increase(gpu_policy_errors_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The policy rule {{ $labels.rule }} keeps failing on {{ $labels.instance }}."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpupolicyfailing
