# Needs podGroupCRDs.schedulerPlugins, KubeRay's batch scheduler set to scheduler-plugins, and a Berth profile named
# scheduler-plugins-scheduler, which is the schedulerName that KubeRay then gives every pod.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
  labels: {ray.io/gang-scheduling-enabled: "true"}
spec:
  headGroupSpec:
    rayStartParams: {}
    template: &member
      spec:
        containers:
          - name: ray
            image: rayproject/ray:2.52.0
            resources:
              requests: {cpu: "1", memory: 4Gi}
              limits: {cpu: "1", memory: 4Gi}
  workerGroupSpecs:
    - groupName: worker
      replicas: 2
      minReplicas: 2
      maxReplicas: 2
      rayStartParams: {}
      template: *member
