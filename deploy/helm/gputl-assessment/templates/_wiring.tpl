{{/* The upstream charts call these two templates, which therefore see only the global values. */}}

{{- define "gputl-assessment.prometheusUrl" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-prometheus") (contains "prometheus" .Release.Name) -}}
{{- .Values.global.prometheusUrl | default (print "http://" (print $name "-server" | trunc 63 | trimSuffix "-")) -}}
{{- end -}}

{{- define "gputl-assessment.scrapeConfigs" -}}
- job_name: {{ .Values.global.gpuMetrics }}
  kubernetes_sd_configs: [{role: pod}]
  relabel_configs:
    - action: keep
      source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_label_app, __meta_kubernetes_pod_container_port_name]
      regex: {{ eq .Values.global.gpuMetrics "gputl" | ternary "gputl;.*;metrics" ".*dcgm-exporter.*;metrics" }}
    - {source_labels: [__meta_kubernetes_pod_node_name], target_label: instance}
- job_name: kube-state-metrics
  kubernetes_sd_configs: [{role: pod}]
  relabel_configs:
    - action: keep
      source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_number]
      regex: kube-state-metrics;8080
  metric_relabel_configs:
    - {action: keep, source_labels: [__name__], regex: kube_pod_status_phase|kube_pod_container_resource_requests}
{{- end -}}
