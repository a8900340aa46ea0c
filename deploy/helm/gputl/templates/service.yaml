apiVersion: v1
kind: Service
metadata:
  {{- include "gputl.metadata" (list . "" dict) | nindent 2 }}
spec:
  clusterIP: None
  # A pod that is not ready should show as down, and not vanish.
  publishNotReadyAddresses: true
  selector:
    {{- include "gputl.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.port }}, targetPort: metrics}
