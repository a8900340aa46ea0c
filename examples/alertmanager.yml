# These routes send one page for each fault. Put your own receivers in place of the two webhooks.
route:
  receiver: tickets
  # A fault often has several findings, which come within seconds, and may take several GPUs with it.
  group_by: [instance]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # These alerts tend to hit every node at once, so they are grouped across the cluster.
    - matchers: ['alertname=~"GPUDrainRefused|GPUDriverDown"']
      receiver: pager
      group_by: [alertname]
    - matchers: ['alertname=~"GPUExporterDown|GPUPolicy.*|GPUKernelLogUnreadable"']
      group_by: [alertname]
    - matchers: [severity="critical"]
      receiver: pager
    - matchers: [alertname="GPUAllocatedButIdle"]
      group_by: [alertname, workload_namespace, account]
      group_interval: 6h
      repeat_interval: 24h

inhibit_rules:
  # If a node is unhealthy only because of its GPUs, the node's alert adds nothing to theirs.
  - source_matchers: ['alertname=~"GPUUnhealthy|GPUMissing"']
    target_matchers: [alertname="GPUNodeUnhealthy", reason=""]
    equal: [instance]
  # Warnings about a GPU add nothing once that GPU is unhealthy or missing.
  - source_matchers: ['alertname=~"GPUUnhealthy|GPUMissing"']
    target_matchers: ['severity=~"warning|info"']
    equal: [instance, uuid]
  - source_matchers: [alertname="GPUDegraded", check="temperature"]
    target_matchers: [alertname="GPUHotterThanItsLike"]
    equal: [instance, uuid]
  # A node that has a known fault is expected to go down while it is repaired.
  - source_matchers: ['alertname=~"GPUUnhealthy|GPUMissing|GPUNodeUnhealthy"']
    target_matchers: ['alertname=~"GPUExporterDown|GPUDriverDown|GPUUnknown"']
    equal: [instance]

receivers:
  - name: pager
    webhook_configs: [{url: "http://127.0.0.1:5001/pager"}]
  - name: tickets
    webhook_configs: [{url: "http://127.0.0.1:5001/tickets"}]
