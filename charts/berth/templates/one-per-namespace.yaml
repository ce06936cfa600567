{{- /* The Lease is named berth whatever the release is called, so two in one namespace would share it. */}}
{{- if .Release.IsInstall }}
{{- range (lookup "apps/v1" "Deployment" .Release.Namespace "").items }}
{{- $labels := .metadata.labels | default dict }}
{{- $release := get $labels "app.kubernetes.io/instance" }}
{{- if and (eq (get $labels "app.kubernetes.io/name") "berth") (ne $release $.Release.Name) }}
{{- fail (printf "the namespace %s already has the Berth release %s, and only one of the two could schedule: install this one in a namespace of its own" $.Release.Namespace $release) }}
{{- end }}
{{- end }}
{{- end }}
