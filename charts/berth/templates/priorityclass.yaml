{{- if not .Values.priorityClassName }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "berth.name" . }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
value: 1000000000  # the highest that is not reserved for the system
description: For Berth's own pods. While they do not run, nothing that asks for Berth is scheduled.
{{- end }}
