apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups, shortNames: [pg]}
  versions:
    - name: v1beta1  # with no status subresource: Volcano's clients write the status with the object
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Minimum, type: integer, jsonPath: .spec.minMember}
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A gang, written as for Volcano. This definition comes with Berth.
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true  # a hard requirement must reach Berth to be refused
              properties:
                minMember: {type: integer, minimum: 0, description: How many pods start together.}
                minTaskMember:
                  description: How many of those have each value of volcano.sh/task-spec.
                  type: object
                  additionalProperties: {type: integer, minimum: 0}
                minResources:
                  description: Room that the gang needs, pods yet to be created included.
                  type: object
                  additionalProperties: {x-kubernetes-int-or-string: true}
                queue: {type: string, description: A Berth queue. With default the namespace decides.}
                priorityClassName: {type: string, description: The PriorityClass of the gang.}
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
