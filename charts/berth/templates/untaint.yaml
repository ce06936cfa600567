{{- /* `helm uninstall` deletes Berth's roles along with its pods, which then cannot remove their taints. */}}
{{- define "berth.untaintHook" -}}
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-weight: {{ . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
{{- if gt (int .Values.replicas) 0 }}
{{- $name := printf "%s-untaint" (include "berth.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" (list . "-untaint" dict) | nindent 2 }}
  {{- include "berth.untaintHook" 0 | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
  {{- include "berth.untaintHook" 0 | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
  {{- include "berth.untaintHook" 0 | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "berth.metadata" (list . "-untaint" dict) | nindent 2 }}
  {{- include "berth.untaintHook" 1 | nindent 2 }}
spec:
  activeDeadlineSeconds: 60  # Helm waits for it, even if its image cannot be pulled
  template:
    {{- with .Values.podAnnotations }}
    metadata:
      annotations:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: OnFailure
      terminationGracePeriodSeconds: 1
      containers:
        - name: untaint
          {{- include "berth.container" . | nindent 10 }}
          args: [untaint, --namespace={{ .Release.Namespace }}]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
      {{- include "berth.pod" . | nindent 6 }}
{{- end }}
