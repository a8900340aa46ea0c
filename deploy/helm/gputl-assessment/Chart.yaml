apiVersion: v2
name: gputl-assessment
description: gputl, Prometheus and Grafana, to see how much of a cluster's GPUs is allocated and used
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.19.0-0"
dependencies:
  - {name: gputl, version: 0.1.0, repository: "file://../gputl", condition: gputl.enabled}
  - {name: prometheus, version: 29.27.0, repository: "https://prometheus-community.github.io/helm-charts", condition: prometheus.enabled}
  - {name: kube-state-metrics, version: 8.4.0, repository: "https://prometheus-community.github.io/helm-charts", condition: kube-state-metrics.enabled}
  # Later versions of Grafana's chart need Kubernetes 1.25.
  - {name: grafana, version: 10.7.0, repository: "https://grafana-community.github.io/helm-charts", condition: grafana.enabled}
