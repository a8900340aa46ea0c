# Each section except "global" is passed to the chart of the same name.

global:
  # The URL of a Prometheus that you already have. Set it together with prometheus.enabled=false.
  prometheusUrl: ""
  # Whose metrics to assess: gputl, or dcgm-exporter. With dcgm-exporter, set gputl.enabled=false.
  gpuMetrics: gputl

gputl:
  enabled: true

kube-state-metrics:
  # The panels of running and pending pods need kube-state-metrics. If the cluster already has it, that one is scraped.
  enabled: false
  collectors: [pods]

prometheus:
  enabled: true
  alertmanager: {enabled: false}
  kube-state-metrics: {enabled: false}
  prometheus-node-exporter: {enabled: false}
  prometheus-pushgateway: {enabled: false}
  server:
    retention: 31d
    global: {scrape_interval: 30s}
  scrapeConfigs:
    kubernetes-api-servers: {enabled: false}
    kubernetes-nodes: {enabled: false}
    kubernetes-nodes-cadvisor: {enabled: false}
    kubernetes-service-endpoints: {enabled: false}
    kubernetes-service-endpoints-slow: {enabled: false}
    kubernetes-services: {enabled: false}
    kubernetes-pods: {enabled: false}
    kubernetes-pods-slow: {enabled: false}
    prometheus-pushgateway: {enabled: false}
  extraScrapeConfigs: '{{ include "gputl-assessment.scrapeConfigs" . }}'

grafana:
  enabled: true
  # There is no default password. Set adminPassword or admin.existingSecret, or Grafana's chart makes one up.
  resources: {}
  datasources:
    datasources.yaml:
      apiVersion: 1
      datasources:
        - name: Prometheus
          uid: prometheus
          type: prometheus
          access: proxy
          isDefault: true
          url: '{{ include "gputl-assessment.prometheusUrl" . }}'
          jsonData: {timeInterval: 30s}
  dashboardProviders:
    dashboardproviders.yaml:
      apiVersion: 1
      providers:
        - {name: gputl, folder: GPUs, type: file, options: {path: /var/lib/grafana/dashboards/gputl}}
  dashboardsConfigMaps:
    gputl: "{{ .Release.Name }}-gpu-dashboards"
  grafana.ini:
    dashboards:
      default_home_dashboard_path: /var/lib/grafana/dashboards/gputl/assessment.json
