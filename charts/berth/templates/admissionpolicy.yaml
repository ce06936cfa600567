{{- if include "berth.hasPolicies" . }}
{{- $schedulers := list }}
{{- range .Values.config.profiles | default (list dict) }}
{{- $schedulers = append $schedulers (.schedulerName | default "berth") }}
{{- end }}
{{- $name := include "berth.name" . }}

{{- /* What a request does, in CEL. */}}
{{- $isOurs := printf "request.kind.kind == 'Pod' && dyn(object).spec.schedulerName in %s" (toJson $schedulers) }}
{{- $changed := `['berth.dev/admitted-queue', 'berth.dev/gang-run', 'berth.dev/elastic', 'berth.dev/run-minimum', 'berth.dev/run-priority']
  .filter(key, request.operation == 'CREATE' ? object.metadata.?annotations[?key].hasValue()
  : object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])` }}
{{- $annotates := printf "%s\n  && size(%s) > 0" $isOurs $changed }}
{{- $regroups := printf `request.operation == 'UPDATE' && %s && has(dyn(oldObject).spec.nodeName)
  && object.metadata.?labels[?'berth.dev/gang'] != oldObject.metadata.?labels[?'berth.dev/gang']` $isOurs }}
{{- $reports := printf `request.?subResource.orValue('') == 'status' && %s
  && (dyn(object).status.?nominatedNodeName != dyn(oldObject).status.?nominatedNodeName
  || dyn(object).status.?conditions.orValue([]).filter(each, each.type == 'PodScheduled')
  != dyn(oldObject).status.?conditions.orValue([]).filter(each, each.type == 'PodScheduled'))` $isOurs }}
{{- $usesClass := printf `request.operation == 'CREATE' && request.kind.kind == 'Pod' && request.namespace != %q
  && dyn(object).spec.?priorityClassName.orValue('') == %q` .Release.Namespace $name }}
{{- $publishes := "request.kind.kind == 'Lease' && object.metadata.?annotations[?'berth.dev/default-queue-usage'].hasValue()" }}
{{- $deeds := concat (list $annotates $regroups $reports $publishes) (ternary (list $usesClass) list (empty .Values.priorityClassName)) }}

{{- /* True of every release of Berth, and of administrators. A role in one namespace does not pass. */}}
{{- $mayBind := "group('').resource('pods').subresource('binding').check('create').allowed()" }}
# Keeps tenants from writing what Berth reads back from pods, and from using Berth's PriorityClass. See docs/trust.md.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore  # a fault in the policy must never stop the cluster's pods
  # Not Bindings: only schedulers may create them, and matching them would slow every bind.
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/status]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [leases], resourceNames: [berth]}
  # Nearly all requests end here, which costs the API server much less than validating them.
  matchConditions:
    - name: needs-a-right
      expression: |-
        request.userInfo.username != {{ printf "system:serviceaccount:%s:%s" .Release.Namespace $name | quote }}
        && !('system:nodes' in request.userInfo.?groups.orValue([])) && (
        {{- join "\n|| " $deeds | nindent 8 }})
  validations:
    - expression: |-
        {{- printf "!(%s)\n|| authorizer.%s" $annotates $mayBind | nindent 8 }}
      reason: Forbidden
      messageExpression: |-
        'Only Berth sets or changes ' +
        {{- $changed | nindent 8 }}.join(', ')
        + ', when it binds a pod. '
        + (request.operation == 'CREATE' ? 'Remove that from the annotations.' : 'Leave that annotation as it is.')
    - expression: |-
        {{- printf "!(%s)\n|| authorizer.%s" $regroups $mayBind | nindent 8 }}
      reason: Forbidden
      message: The label berth.dev/gang cannot change once a pod is bound. Create a new pod in the other gang.
    # The cluster's controllers may write any pod's status.
    - expression: |-
        {{- printf "!(%s)" $reports | nindent 8 }}
        || ['patch', 'update'].exists(verb, authorizer.group('').resource('pods').subresource('status').check(verb).allowed())
      reason: Forbidden
      message: Only Berth sets the nominatedNodeName and the PodScheduled condition of its pods. Leave them as they are.
    # `berth queues` looks for Berth's Lease in every namespace.
    - expression: |-
        {{- printf "!(%s)\n|| authorizer.%s" $publishes $mayBind | nindent 8 }}
      reason: Forbidden
      message: Only Berth sets berth.dev/default-queue-usage on a Lease named berth. Remove that annotation.
    {{- if has $usesClass $deeds }}
    # Another release may share the class. Its pods are known by what their service account may do.
    - expression: |-
        {{- printf "!(%s)" $usesClass | nindent 8 }}
        || authorizer.serviceAccount(request.namespace, dyn(object).spec.?serviceAccountName.orValue('default'))
          .{{ $mayBind }}
      reason: Forbidden
      message: The PriorityClass {{ $name }} is for Berth's own pods. Name another.
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
