# GPUs and nodes that are not fit for work.
groups:
  - name: gputl-health
    rules:
      # A finding stands while its exporter is down, and for 10 minutes after its target has gone, as a pod's does.
      # Else a restart would resolve its alert, and page a second time.
      - record: uuid:gpu_health_finding:last
        expr: |
          gpu_health_finding
          or (uuid:gpu_health_finding:last unless on (job, instance) up == 1 and on (job, instance) last_over_time(up[10m]))

      - record: instance:gpu_node_health_finding:last
        expr: |
          gpu_node_health_finding
          or (instance:gpu_node_health_finding:last unless on (job, instance) up == 1 and on (job, instance) last_over_time(up[10m]))

      # gputld has already waited for as long as each check needs, so these have no "for".
      - alert: GPUUnhealthy
        expr: uuid:gpu_health_finding:last{state="unhealthy", reason!="missing"}
        labels:
          severity: critical
        annotations:
          summary: "GPU {{ or $labels.gpu $labels.uuid }} of {{ $labels.instance }} is unhealthy: {{ $labels.reason }}. Action: {{ $labels.action }}."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpuunhealthy

      - alert: GPUMissing
        expr: uuid:gpu_health_finding:last{state="unhealthy", reason="missing"}
        labels:
          severity: critical
        annotations:
          summary: "GPU {{ or $labels.gpu $labels.uuid }} of {{ $labels.instance }} is missing. Action: {{ $labels.action }}."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpumissing

      - alert: GPUDegraded
        expr: uuid:gpu_health_finding:last{state="degraded"}
        labels:
          severity: warning
        annotations:
          summary: "GPU {{ or $labels.gpu $labels.uuid }} of {{ $labels.instance }} is degraded: {{ $labels.reason }}. Action: {{ $labels.action }}."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpudegraded

      # It has a reason only if the fault is the node's own, and not that of one GPU.
      - alert: GPUNodeUnhealthy
        expr: |
          instance:gpu_node_health_finding:last{state="unhealthy"}
          or on (job, instance) gpu_node_health_state{state="unhealthy"} == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is unhealthy{{ with $labels.reason }}: {{ . }}. Action: {{ $labels.action }}{{ end }}."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpunodeunhealthy

      - alert: GPUNodeDegraded
        expr: instance:gpu_node_health_finding:last{state="degraded"}
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is degraded: {{ $labels.reason }}. Action: {{ $labels.action }}."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpunodedegraded

      # When many nodes want to drain at once, some succeed only at their next check.
      - alert: GPUDrainRefused
        expr: gpu_slurm_drain_refused == 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is unhealthy but not drained, so Slurm still starts jobs there."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpudrainrefused
