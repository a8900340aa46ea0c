{{- with .Values.policies }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gputl.metadata" (list $ "-policies" dict) | nindent 2 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with include "gputl.config" . }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gputl.metadata" (list $ "-config" dict) | nindent 2 }}
data:
  {{- indent 2 . }}
{{- end }}
{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "gputl.metadata" (list $ (print "-dashboard-" (base $path | trimSuffix ".json")) $.Values.dashboards.labels) | nindent 2 }}
  annotations: {{ toJson $.Values.dashboards.annotations }}
data:
  gputl-{{ base $path }}: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
