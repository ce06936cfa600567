# Four workers that start together or not at all. The Job is the gang.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations:
        berth.dev/min-members: "4"
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "60"]
          resources:
            requests: {cpu: 100m, memory: 32Mi}
