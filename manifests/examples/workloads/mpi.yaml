# Needs podGroupCRDs.schedulerPlugins, and the MPI operator run with --gang-scheduling=berth.
# The operator then makes the PodGroup and sets schedulerName.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: mpi
spec:
  launcherCreationPolicy: AtStartup  # the minimum counts the launcher, so it must not wait for the workers
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: registry.example/your-mpi-image  # with Open MPI and sshd
              command: [mpirun, --allow-run-as-root, hostname]
              resources:
                requests: {cpu: 100m, memory: 128Mi}
    Worker:
      replicas: 4
      template:
        spec:
          containers:
            - name: worker
              image: registry.example/your-mpi-image
              resources:
                requests: {cpu: "1", memory: 1Gi}
