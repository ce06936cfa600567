apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "berth.metadata" (list . "" dict) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  {{- if gt (int .Values.replicas) 1 }}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}  # an extra pod of this priority could preempt a gang's member
  {{- end }}
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "berth.name" . }}
      priorityClassName: {{ .Values.priorityClassName | default (include "berth.name" .) }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "berth.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: berth
          {{- include "berth.container" . | nindent 10 }}
          args:
            - run
            - --config=/etc/berth/config.yaml
            - --listen=$(POD_IP):{{ .Values.metrics.port }}
            - --log-level={{ .Values.logLevel }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/berth, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "berth.name" . }}}
      {{- include "berth.pod" . | nindent 6 }}
