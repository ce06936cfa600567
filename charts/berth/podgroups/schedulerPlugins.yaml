apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, shortNames: [pg]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Minimum, type: integer, jsonPath: .spec.minMember}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A gang, written as for scheduler-plugins. This definition comes with Berth.
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true  # operators may be newer than this file
              properties:
                minMember: {type: integer, minimum: 0, description: How many pods start together.}
                minResources:
                  description: Room that the gang needs, pods yet to be created included.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                scheduleTimeoutSeconds: {type: integer, minimum: 0, description: How long it may hold unused room.}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
