{{- /*
These are hooks, so they are never part of the release: no upgrade, rollback or uninstall can change or delete one,
even after its own project has taken it over.
*/}}
{{- range $dialect, $enabled := .Values.podGroupCRDs }}
{{- if $enabled }}
{{- if not (lookup "v1" "Namespace" "" "kube-system") }}
{{- fail (printf "podGroupCRDs.%s must see the cluster, or it could overwrite another project's CRD; without one, switch it off and run: kubectl create --filename charts/berth/podgroups/%s.yaml" $dialect $dialect) }}
{{- end }}
{{- $crd := $.Files.Get (printf "podgroups/%s.yaml" $dialect) | fromYaml }}
{{- if not (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name) }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/hook" "pre-install,pre-upgrade") }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
