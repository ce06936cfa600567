image:
  # No image is published: build the Dockerfile, push it to your registry and name it here.
  repository: berth
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One schedules, and the others stand by with a warm cache.
replicas: 2

# The scheduler's config file. See docs/configuration.md.
config: {}
logLevel: info

# PodGroup CRDs for operators that need one. Each is created only where the cluster has none, and is never removed.
podGroupCRDs:
  schedulerPlugins: false
  volcano: false

metrics:
  port: 8080
  scrapeAnnotations: true  # prometheus.io/* on the Service
  serviceMonitor:  # needs the Prometheus Operator
    enabled: false
    interval: 30s
    labels: {}

alerts:  # a PrometheusRule; needs the Prometheus Operator
  enabled: false
  labels: {}
  # kube-scheduler uses some of the same metric names, so the rules pick Berth's series by these labels.
  selector: ""  # default: the namespace and service labels of this release's metrics Service
  noLeader: {for: 2m}
  staleWatch: {seconds: 150, for: 1m}
  bindErrors: {for: 10m}
  shortGang: {for: 10m}
  starvingQueue: {seconds: 900, for: 15m}

dashboard:  # a ConfigMap for Grafana's dashboard sidecar
  enabled: false
  labels:
    grafana_dashboard: "1"

resources:
  requests: {cpu: 500m, memory: 768Mi}

priorityClassName: ""  # default: one that the chart creates
admissionPolicy:
  enabled: true  # keeps tenants from forging what Berth writes on pods, and from using its PriorityClass
flowSchema:
  enabled: true  # gives the Lease's renewals the API server's leader-election priority
networkPolicy:
  enabled: false
  scrapers: []  # NetworkPolicy peers that may reach the metrics port; empty is everyone
  apiServerPorts: [443, 6443]

nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
