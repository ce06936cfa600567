# A leader and four workers as one gang. JobSet declares none itself, so each template carries Berth's labels.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: set
spec:
  replicatedJobs:
    - name: leader
      template:
        spec:
          parallelism: 1
          completions: 1
          template: &member
            metadata:
              labels: {berth.dev/gang: set}
              annotations: {berth.dev/min-members: "5"}
            spec:
              schedulerName: berth
              restartPolicy: Never
              containers:
                - name: main
                  image: busybox
                  command: [sleep, "60"]
                  resources:
                    requests: {cpu: 100m, memory: 32Mi}
    - name: worker
      template:
        spec:
          parallelism: 4
          completions: 4
          template: *member
