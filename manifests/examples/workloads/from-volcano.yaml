# Written for Volcano, but for the schedulerName. Needs Volcano's PodGroup CRD, or podGroupCRDs.volcano.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: from-volcano
spec:
  minMember: 4
---
apiVersion: batch/v1
kind: Job
metadata:
  name: from-volcano
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations: {scheduling.k8s.io/group-name: from-volcano}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
