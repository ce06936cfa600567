# Written for YuniKorn, but for the schedulerName.
apiVersion: batch/v1
kind: Job
metadata:
  name: from-yunikorn
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels: {yunikorn.apache.org/app-id: from-yunikorn}
      annotations:
        yunikorn.apache.org/task-group-name: worker
        yunikorn.apache.org/task-groups: |
          [{"name": "worker", "minMember": 4, "minResource": {"cpu": "100m", "memory": "32Mi"}}]
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
