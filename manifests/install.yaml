# Rendered from charts/berth by `make generated`.
apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
---
# Source: berth/crds/queues.berth.dev.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    shortNames: [bq]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Weight, type: number, jsonPath: .spec.weight}
        - {name: Share, type: string, jsonPath: .status.share}
        - {name: Running, type: string, jsonPath: .status.allocated.pods}
        - {name: Pending, type: string, jsonPath: .status.pending.pods}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Allocated, type: string, priority: 1, jsonPath: .status.allocated}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: A share of the cluster. Pods run in queues that have no children.
          type: object
          properties:
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 63}  # pods name their queue in a label value
            spec:
              type: object
              default: {}
              properties:
                parent:
                  description: The queue above this one.
                  type: string
                  maxLength: 63
                weight:
                  description: This queue's share of spare capacity, relative to its siblings.
                  type: number
                  default: 1
                  minimum: 0
                  exclusiveMinimum: true
                  maximum: 1000000
                guaranteed:
                  description: Work within these amounts goes ahead of other queues' work. Idle capacity is lent.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    minimum: 0
                    maxLength: 40
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                limit:
                  description: The most that pods in this queue and those below it may request in all.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf: [{type: integer}, {type: string}]
                    minimum: 0
                    maxLength: 40
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$'
                namespaces:
                  description: >-
                    Who may submit; "*" is everyone. Unset, it is the parent's list, and with none above,
                    only the namespace of this queue's name.
                  type: array
                  maxItems: 10000
                  items:
                    type: string
                    maxLength: 63
                    pattern: '^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$'
                minRuntime:
                  description: How long pods run before they may be preempted, such as 10m.
                  type: string
                  maxLength: 40
                  pattern: '^(0|([0-9]+(\.[0-9]+)?(h|m|s|ms))+)$'
            status:
              type: object
              properties:
                allocated:
                  description: What bound pods in this queue and those below it request.
                  type: object
                  additionalProperties: {type: string}
                pending:
                  description: What waiting pods in this queue and those below it request.
                  type: object
                  additionalProperties: {type: string}
                share:
                  description: The largest part of any one resource of the uncordoned nodes that is allocated here.
                  type: string
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}

---
# Source: berth/templates/priorityclass.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
value: 1000000000  # the highest that is not reserved for the system
description: For Berth's own pods. While they do not run, nothing that asks for Berth is scheduled.

---
# Source: berth/templates/disruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"

---
# Source: berth/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
---
# Source: berth/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    {}

---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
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
# Source: berth/templates/rbac.yaml
# What `berth queues`, `gangs` and `explain` read besides pods. It joins the built-in view role, and can be bound by itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-view
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [berth.dev], resources: [queues], verbs: [get, list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io, scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [list]}

---
# Source: berth/templates/rbac.yaml
# Releases know each other by this binding's labels, and by a subject that is named as the role is.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: "berth-system"}
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [berth], verbs: [get, update]}
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth}
subjects:
  - {kind: ServiceAccount, name: berth, namespace: "berth-system"}
---
# Source: berth/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: berth-metrics
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "8080"
    prometheus.io/path: /metrics
spec:
  publishNotReadyAddresses: true  # metrics matter most when Berth is not ready
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}

---
# Source: berth/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}  # an extra pod of this priority could preempt a gang's member
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/instance: "berth"
        app.kubernetes.io/version: "0.1.0"
      annotations:
        checksum/config: "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"
    spec:
      serviceAccountName: berth
      priorityClassName: berth
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
      containers:
        - name: berth
          image: "berth:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - run
            - --config=/etc/berth/config.yaml
            - --listen=$(POD_IP):8080
            - --log-level=info
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 500m
              memory: 768Mi
          volumeMounts:
            - {name: config, mountPath: /etc/berth, readOnly: true}
      volumes:
        - name: config
          configMap: {name: berth}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: status-taint.cluster-autoscaler.kubernetes.io/berth, operator: Exists, effect: NoSchedule}

---
# Source: berth/templates/flowschema.yaml
# Otherwise renewals of the Lease queue behind Berth's own binds, and a burst of work could cost it the lead.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: berth-leader-election
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: berth, namespace: "berth-system"}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["berth-system"]
          verbs: [get, create, update]

---
# Source: berth/templates/admissionpolicy.yaml
# Keeps tenants from writing what Berth reads back from pods, and from using Berth's PriorityClass. See docs/trust.md.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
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
        request.userInfo.username != "system:serviceaccount:berth-system:berth"
        && !('system:nodes' in request.userInfo.?groups.orValue([])) && (
        request.kind.kind == 'Pod' && dyn(object).spec.schedulerName in ["berth"]
          && size(['berth.dev/admitted-queue', 'berth.dev/gang-run', 'berth.dev/elastic', 'berth.dev/run-minimum', 'berth.dev/run-priority']
          .filter(key, request.operation == 'CREATE' ? object.metadata.?annotations[?key].hasValue()
          : object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])) > 0
        || request.operation == 'UPDATE' && request.kind.kind == 'Pod' && dyn(object).spec.schedulerName in ["berth"] && has(dyn(oldObject).spec.nodeName)
          && object.metadata.?labels[?'berth.dev/gang'] != oldObject.metadata.?labels[?'berth.dev/gang']
        || request.?subResource.orValue('') == 'status' && request.kind.kind == 'Pod' && dyn(object).spec.schedulerName in ["berth"]
          && (dyn(object).status.?nominatedNodeName != dyn(oldObject).status.?nominatedNodeName
          || dyn(object).status.?conditions.orValue([]).filter(each, each.type == 'PodScheduled')
          != dyn(oldObject).status.?conditions.orValue([]).filter(each, each.type == 'PodScheduled'))
        || request.kind.kind == 'Lease' && object.metadata.?annotations[?'berth.dev/default-queue-usage'].hasValue()
        || request.operation == 'CREATE' && request.kind.kind == 'Pod' && request.namespace != "berth-system"
          && dyn(object).spec.?priorityClassName.orValue('') == "berth")
  validations:
    - expression: |-
        !(request.kind.kind == 'Pod' && dyn(object).spec.schedulerName in ["berth"]
          && size(['berth.dev/admitted-queue', 'berth.dev/gang-run', 'berth.dev/elastic', 'berth.dev/run-minimum', 'berth.dev/run-priority']
          .filter(key, request.operation == 'CREATE' ? object.metadata.?annotations[?key].hasValue()
          : object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])) > 0)
        || authorizer.group('').resource('pods').subresource('binding').check('create').allowed()
      reason: Forbidden
      messageExpression: |-
        'Only Berth sets or changes ' +
        ['berth.dev/admitted-queue', 'berth.dev/gang-run', 'berth.dev/elastic', 'berth.dev/run-minimum', 'berth.dev/run-priority']
          .filter(key, request.operation == 'CREATE' ? object.metadata.?annotations[?key].hasValue()
          : object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]).join(', ')
        + ', when it binds a pod. '
        + (request.operation == 'CREATE' ? 'Remove that from the annotations.' : 'Leave that annotation as it is.')
    - expression: |-
        !(request.operation == 'UPDATE' && request.kind.kind == 'Pod' && dyn(object).spec.schedulerName in ["berth"] && has(dyn(oldObject).spec.nodeName)
          && object.metadata.?labels[?'berth.dev/gang'] != oldObject.metadata.?labels[?'berth.dev/gang'])
        || authorizer.group('').resource('pods').subresource('binding').check('create').allowed()
      reason: Forbidden
      message: The label berth.dev/gang cannot change once a pod is bound. Create a new pod in the other gang.
    # The cluster's controllers may write any pod's status.
    - expression: |-
        !(request.?subResource.orValue('') == 'status' && request.kind.kind == 'Pod' && dyn(object).spec.schedulerName in ["berth"]
          && (dyn(object).status.?nominatedNodeName != dyn(oldObject).status.?nominatedNodeName
          || dyn(object).status.?conditions.orValue([]).filter(each, each.type == 'PodScheduled')
          != dyn(oldObject).status.?conditions.orValue([]).filter(each, each.type == 'PodScheduled')))
        || ['patch', 'update'].exists(verb, authorizer.group('').resource('pods').subresource('status').check(verb).allowed())
      reason: Forbidden
      message: Only Berth sets the nominatedNodeName and the PodScheduled condition of its pods. Leave them as they are.
    # `berth queues` looks for Berth's Lease in every namespace.
    - expression: |-
        !(request.kind.kind == 'Lease' && object.metadata.?annotations[?'berth.dev/default-queue-usage'].hasValue())
        || authorizer.group('').resource('pods').subresource('binding').check('create').allowed()
      reason: Forbidden
      message: Only Berth sets berth.dev/default-queue-usage on a Lease named berth. Remove that annotation.
    # Another release may share the class. Its pods are known by what their service account may do.
    - expression: |-
        !(request.operation == 'CREATE' && request.kind.kind == 'Pod' && request.namespace != "berth-system"
          && dyn(object).spec.?priorityClassName.orValue('') == "berth")
        || authorizer.serviceAccount(request.namespace, dyn(object).spec.?serviceAccountName.orValue('default'))
          .group('').resource('pods').subresource('binding').check('create').allowed()
      reason: Forbidden
      message: The PriorityClass berth is for Berth's own pods. Name another.
---
# Source: berth/templates/nodepolicy.yaml
# A role can grant only the patching of whole nodes. This narrows Berth's right to its own taint.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-nodes
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: by-berth
      expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth'
  variables:
    - name: versions
      expression: "[dyn(object), dyn(oldObject)]"
    - name: otherTaints
      expression: >-
        variables.versions.map(node, node.spec.?taints.orValue([]).filter(taint,
          [taint.key, taint.?value.orValue(''), taint.effect]
            != ['status-taint.cluster-autoscaler.kubernetes.io/berth', 'berth-system', 'NoSchedule']))
  validations:
    - message: Berth may change nothing on a node but its own taint
      expression: >-
        variables.otherTaints[0] == variables.otherTaints[1] &&
        ['metadata', 'spec'].all(part, variables.versions.all(node, node[part].all(field,
          field in ['taints', 'managedFields'] ||
          variables.versions.all(other, field in other[part] && other[part][field] == node[part][field]))))
---
# Source: berth/templates/admissionpolicy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: berth
  validationActions: [Deny]

---
# Source: berth/templates/nodepolicy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-nodes
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: berth-nodes
  validationActions: [Deny]
