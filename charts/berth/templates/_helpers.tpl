{{- define "berth.name" -}}
{{- ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Takes the root, a suffix for the name, and more labels. */}}
{{- define "berth.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "berth.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "berth.labels" $root | nindent 2 }}
  {{- range $key, $value := index . 2 }}
  {{ $key }}: {{ $value | quote }}
  {{- end }}
{{- end }}

{{/* The key of the taint with which Berth keeps other schedulers' pods off held room. */}}
{{- define "berth.taint" -}}
status-taint.cluster-autoscaler.kubernetes.io/berth
{{- end }}

{{/* What all of the chart's pods have in their spec. They tolerate Berth's taint, since only they would remove it. */}}
{{- define "berth.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
tolerations:
  - {key: {{ include "berth.taint" . }}, operator: Exists, effect: NoSchedule}
  {{- with .Values.tolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "berth.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* On unless switched off. `helm upgrade --reuse-values` does not fill in values that an earlier chart lacked. */}}
{{- define "berth.hasPolicies" -}}
{{- if dig "admissionPolicy" "enabled" true .Values.AsMap }}true{{ end }}
{{- end }}
