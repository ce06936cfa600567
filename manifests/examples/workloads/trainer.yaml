# Kubeflow Trainer makes a PodGroup for each TrainJob of this runtime. Needs podGroupCRDs.schedulerPlugins.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: torch-on-berth
spec:
  mlPolicy:
    torch: {}
  podGroupPolicy:
    coscheduling: {scheduleTimeoutSeconds: 300}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  schedulerName: berth
                  containers:
                    - name: node
                      image: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: torch
spec:
  runtimeRef: {kind: TrainingRuntime, name: torch-on-berth}
  trainer:
    numNodes: 4
    command: [sleep, "60"]
    resourcesPerNode:
      requests: {cpu: "1", memory: 1Gi}
