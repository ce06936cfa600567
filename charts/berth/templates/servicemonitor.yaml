{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "berth.metadata" (list $ "" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "berth.selector" $ | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .interval }}}
{{- end }}
{{- end }}
