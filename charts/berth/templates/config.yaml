apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.metadata" (list . "" dict) | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
