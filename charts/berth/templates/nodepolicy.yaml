{{- if include "berth.hasPolicies" . }}
# A role can grant only the patching of whole nodes. This narrows Berth's right to its own taint.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "berth.name" . }}-nodes
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: by-berth
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "berth.name" . }}'
  variables:
    - name: versions
      expression: "[dyn(object), dyn(oldObject)]"
    - name: otherTaints
      expression: >-
        variables.versions.map(node, node.spec.?taints.orValue([]).filter(taint,
          [taint.key, taint.?value.orValue(''), taint.effect]
            != ['{{ include "berth.taint" . }}', '{{ .Release.Namespace }}', 'NoSchedule']))
  validations:
    - message: Berth may change nothing on a node but its own taint
      expression: >-
        variables.otherTaints[0] == variables.otherTaints[1] &&
        ['metadata', 'spec'].all(part, variables.versions.all(node, node[part].all(field,
          field in ['taints', 'managedFields'] ||
          variables.versions.all(other, field in other[part] && other[part][field] == node[part][field]))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "berth.name" . }}-nodes
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  policyName: {{ include "berth.name" . }}-nodes
  validationActions: [Deny]
{{- end }}
