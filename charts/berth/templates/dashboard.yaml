{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" (list . "-dashboard" .Values.dashboard.labels) | nindent 2 }}
data:
  berth.json: |
    {{- .Files.Get "dashboards/berth.json" | trim | nindent 4 }}
{{- end }}
