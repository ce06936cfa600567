# One gang across two Jobs. The head and two workers start together; two more workers join as room allows.
apiVersion: batch/v1
kind: Job
metadata:
  name: ray-head
spec:
  parallelism: 1
  completions: 1
  template:
    metadata:
      labels:
        berth.dev/gang: ray
        berth.dev/role: head
      annotations:
        berth.dev/min-members: "3"
        berth.dev/role-min-members: "1"
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: head
          image: busybox
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ray-worker
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels:
        berth.dev/gang: ray
        berth.dev/role: worker
      annotations:
        berth.dev/min-members: "3"
        berth.dev/role-min-members: "2"
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
