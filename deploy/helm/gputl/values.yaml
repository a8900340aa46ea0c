# docs/kubernetes.md says what each mount and capability is for.

image:
  # Build the image from deploy/Dockerfile, and push it to your registry.
  repository: gputl
  # An empty tag means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The port on which gputld serves its metrics and status page.
port: 9090
# More flags for gputld.
extraArgs: []

# NVIDIA's runtime puts the driver's library and devices in the pod. Use "" if it is the default runtime.
runtimeClassName: nvidia
# Where that runtime is missing, name the host's folder of libnvidia-ml.so.1, such as /home/kubernetes/bin/nvidia/lib64
# on GKE. Then no runtime class is used, and the pod is privileged.
hostLibraryDir: ""

gpuOperator:
  # Run only on nodes labelled nvidia.com/gpu.deploy.client=true. GPU Operator 26.7 and later change that label to stop
  # the GPU's clients for a driver upgrade or a MIG change. Older ones never set it.
  stopWithClients: false

mig:
  # Give the pod SYS_ADMIN, to read the Xids of GPUs in MIG mode. With NVIDIA's runtime in its legacy mode, the pod also
  # needs this to see MIG instances.
  monitor: false

kernelLog:
  # The kernel log to read, or "" for none. /dev/kmsg makes the pod privileged. Findings from a file, such as
  # /var/log/kern.log, are "degraded" at most, unless gputld has --kmsg.trust-file.
  path: ""

state:
  # The state folder on the host, which keeps findings and registrations when the pod is replaced.
  hostPath: /var/lib/gputl

workloads:
  # Ask the kubelet which pod holds each GPU.
  enabled: true
  kubeletDir: /var/lib/kubelet
  # Use the host's PIDs to tie processes to pods. Without them, pods that share a GPU report no memory or
  # utilisation of their own.
  hostPID: true

# Policy files by name, as from --set-file 'policies.site\.gsky=site.gsky'. A change needs no restart.
policies: {}

dcgm:
  # Also export dcgm-exporter's metrics.
  enabled: false
  # The text of a dcgm-exporter counters file, which chooses the metrics.
  counters: ""

# Copy gputl to bin/ in the state folder, where node-problem-detector can run it.
installCLI: false

simulation:
  # Run on every node with simulated GPUs. The pod then has no privilege and mounts nothing from the host.
  enabled: false
  gpus: H100:8
  # In place of "gpus", give a topology as in the "topology" of fake-gpu-operator's values, and the pool to simulate.
  topology: {}
  pool: ""

serviceMonitor:
  # Have the Prometheus Operator scrape gputld.
  enabled: false
  interval: 15s
  labels: {}

prometheusRule:
  # Give gputl's alert rules to the Prometheus Operator.
  enabled: false
  labels: {}
  # The URL of your own copy of docs/runbooks.md, for the alerts to link to.
  runbookUrl: ""

dashboards:
  # Make a ConfigMap for each dashboard. Grafana's sidecar finds them by the labels below.
  enabled: false
  labels:
    grafana_dashboard: "1"
  annotations: {}

resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}

nodeSelector: {}
# With neither an affinity nor a nodeSelector, the pod runs on nodes that feature discovery or GKE labels as having GPUs.
affinity: {}
# The pod tolerates every taint, so that it stays on a node that is tainted because of a GPU fault.
tolerations:
  - operator: Exists
priorityClassName: ""
podAnnotations: {}
podLabels: {}
