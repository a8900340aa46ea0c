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
      # Series are labelled by node and not by pod, so that a new pod neither starts new series nor pages again.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: labeldrop, regex: pod|container}
      {{- if or .Values.dcgm.enabled .Values.dcgm.counters }}
      # In dcgm-exporter's series, the namespace label names the workload's namespace, and must not be replaced.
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
