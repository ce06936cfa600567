apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  publishNotReadyAddresses: true  # metrics matter most when Berth is not ready
  selector:
    {{- include "berth.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.metrics.port }}, targetPort: metrics}
