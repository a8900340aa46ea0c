{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "gputl.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "gputl.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # A series is its node's, so that a new pod neither begins it anew nor pages again.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: labeldrop, regex: pod|container}
      {{- if or .Values.dcgm.enabled .Values.dcgm.counters }}
      # The namespace of one of dcgm-exporter's series is its workload's.
      honorLabels: true
      {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $groups := list }}
{{- $runbooks := "https://github.com/gputl/gputl/blob/main/docs/runbooks.md" }}
{{- range $path, $_ := .Files.Glob "files/alerts/*.yml" }}
{{- $file := $.Files.Get $path | replace $runbooks ($.Values.prometheusRule.runbookUrl | default $runbooks) | fromYaml }}
{{- $groups = concat $groups $file.groups }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "gputl.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
