# Alerts on GPUs and nodes that are not fit for work.
# An expression that is marked as shared must agree with internal/fleet/promql, whose test says if it does not.
groups:
  - name: gputl-health
    rules:
      # These two records keep a finding while its exporter is down, and for 10 minutes after its target has gone, as
      # the target of a restarting pod does. Without them, a restart would resolve the alert and then page again.
      # Shared: gputl fleet and the fleet dashboard list these findings.
      - record: uuid:gpu_health_finding:last
        expr: |
          gpu_health_finding
          or (
            uuid:gpu_health_finding:last unless on (job, instance) up == 1
            and on (job, instance) last_over_time(up[10m])
          )

      - record: instance:gpu_node_health_finding:last
        expr: |
          gpu_node_health_finding
          or (
            instance:gpu_node_health_finding:last unless on (job, instance) up == 1
            and on (job, instance) last_over_time(up[10m])
          )

      # gputld has already waited for as long as each check needs, so the alerts on findings have no "for".
      - alert: GPUUnhealthy
        expr: uuid:gpu_health_finding:last{state="unhealthy", reason!="missing"}
        labels:
          severity: critical
        annotations:
          summary: >-
            GPU {{ or $labels.gpu $labels.uuid }} of {{ $labels.instance }} is unhealthy: {{ $labels.reason }}.
            Action: {{ $labels.action }}.
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpuunhealthy

      - alert: GPUMissing
        expr: uuid:gpu_health_finding:last{state="unhealthy", reason="missing"}
        labels:
          severity: critical
        annotations:
          summary: >-
            GPU {{ or $labels.gpu $labels.uuid }} of {{ $labels.instance }} is missing. Action: {{ $labels.action }}.
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpumissing

      - alert: GPUDegraded
        expr: uuid:gpu_health_finding:last{state="degraded"}
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ or $labels.gpu $labels.uuid }} of {{ $labels.instance }} is degraded: {{ $labels.reason }}.
            Action: {{ $labels.action }}.
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpudegraded

      # This alert has a reason and an action only if the fault is the node's own, and not that of one GPU.
      # Shared: the nodes that are unhealthy.
      - alert: GPUNodeUnhealthy
        expr: |
          instance:gpu_node_health_finding:last{state="unhealthy"}
          or on (job, instance) gpu_node_health_state{state="unhealthy"} == 1
        labels:
          severity: critical
        annotations:
          summary: >-
            Node {{ $labels.instance }} is unhealthy
            {{- with $labels.reason }}: {{ . }}. Action: {{ $labels.action }}.
            {{- else }}, because at least one of its GPUs is.{{ end }}
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpunodeunhealthy

      - alert: GPUNodeDegraded
        expr: instance:gpu_node_health_finding:last{state="degraded"}
        labels:
          severity: warning
        annotations:
          summary: "Node {{ $labels.instance }} is degraded: {{ $labels.reason }}. Action: {{ $labels.action }}."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpunodedegraded

      # This alert waits because, when many nodes ask for a Slurm drain at once, some get it only at their next check.
      # Shared: the drains that were refused.
      - alert: GPUDrainRefused
        expr: gpu_slurm_drain_refused == 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "Node {{ $labels.instance }} is unhealthy but not drained, so Slurm still starts jobs on it."
          runbook_url: https://github.com/gputl/gputl/blob/main/docs/runbooks.md#gpudrainrefused
