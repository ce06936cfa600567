# The driver starts only if its executors fit too, and their room is held until it creates them.
# Needs podGroupCRDs.schedulerPlugins, and spark-operator run with --enable-batch-scheduler --kube-scheduler-names=berth.
apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata:
  name: pi
spec:
  batchScheduler: berth
  mode: cluster
  type: Scala
  sparkVersion: 4.2.0
  image: apache/spark:4.2.0
  mainClass: org.apache.spark.examples.SparkPi
  mainApplicationFile: local:///opt/spark/examples/jars/spark-examples.jar
  driver: {cores: 1, memory: 1g, serviceAccount: spark-operator-spark}
  executor: {instances: 4, cores: 1, memory: 1g}
