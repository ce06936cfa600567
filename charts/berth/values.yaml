image:
  # No image is published: build the Dockerfile, push it to your registry and name it here.
  repository: berth
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The scheduler's config file. See docs/configuration.md.
config: {}
logLevel: info

metrics:
  port: 8080

resources:
  requests: {cpu: 500m, memory: 512Mi}

nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
