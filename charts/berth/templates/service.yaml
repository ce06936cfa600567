apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" (list . "-metrics" dict) | nindent 2 }}
  {{- if .Values.metrics.scrapeAnnotations }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: {{ .Values.metrics.port | quote }}
    prometheus.io/path: /metrics
  {{- end }}
spec:
  publishNotReadyAddresses: true  # metrics matter most when Berth is not ready
  selector:
    {{- include "berth.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
