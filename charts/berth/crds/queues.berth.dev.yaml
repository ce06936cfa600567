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
