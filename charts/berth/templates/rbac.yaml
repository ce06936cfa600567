apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "berth.metadata" (list . "" dict) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "berth.name" . }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
rules:
  # patch: so that a Job spends no retry on a pod that Berth evicts.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # To taint the nodes on which another scheduler would take held room.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch, patch]}
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [pods/binding, pods/eviction, events], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [berth.dev], resources: [queues], verbs: [list, watch]}
  - {apiGroups: [berth.dev], resources: [queues/status], verbs: [patch]}
  - apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  # Volcano's CRD may have no status subresource.
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [patch]}
  # These make no pods until their PodGroup is admitted, so only their templates say whose it is.
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, mxjobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get]
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get]}
  # To find the other releases of Berth, and read what each serves.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth], verbs: [get]}
---
# Releases know each other by this binding's labels, and by a subject that is named as the role is.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "berth.name" . }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "berth.name" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "berth.name" . }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "berth.metadata" (list . "" dict) | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "berth.metadata" (list . "" dict) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "berth.name" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "berth.name" . }}, namespace: {{ .Release.Namespace | quote }}}
---
# What `berth queues`, `gangs` and `explain` read besides pods. It joins the built-in view role, and can be bound by itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "berth.name" . }}-view
  labels:
    {{- include "berth.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [berth.dev], resources: [queues], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [list]}
