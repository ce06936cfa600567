{{- with .Values.alerts }}
{{- if .enabled }}
{{- $labels := .selector | default (printf "namespace=%q,service=\"%s-metrics\"" $.Release.Namespace (include "berth.name" $)) }}
{{- $ours := printf "{%s}" $labels }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "berth.metadata" (list $ "" .labels) | nindent 2 }}
spec:
  groups:
    - name: berth
      rules:
        - alert: BerthNoLeader
          # True when every replica says 0, and also when none can be scraped.
          expr: absent(scheduler_leader{{ $ours }} == 1)
          for: {{ .noLeader.for }}
          labels: {severity: critical, namespace: {{ $.Release.Namespace | quote }}}
          annotations:
            summary: No Berth replica is scheduling.
            description: Pods that ask for Berth stay pending. A replica that cannot lead gives the cause at /readyz and in its log.
        - alert: BerthStaleWatch
          expr: scheduler_watch_staleness_seconds{{ $ours }} > {{ .staleWatch.seconds }}
          for: {{ .staleWatch.for }}
          labels: {severity: critical}
          annotations:
            summary: Berth hears nothing on its {{`{{ $labels.stream }}`}} watch.
            description: It decides nothing while a watch is down. Check the API server, the network and Berth's roles.
        - alert: BerthBindErrors
          expr: rate(scheduler_bind_refusals_total{{ $ours }}[3m]) > 0
          for: {{ .bindErrors.for }}
          labels: {severity: warning}
          annotations:
            summary: Bindings of profile {{`{{ $labels.profile }}`}} keep failing.
            description: The API server's words are on the pods with the reason SchedulerError, and in Berth's log.
        - alert: BerthShortGang
          expr: scheduler_short_gangs{{ $ours }} > 0
          for: {{ .shortGang.for }}
          labels: {severity: warning}
          annotations:
            summary: Gangs hold nodes with fewer members than their minimum.
            description: Find them with berth gangs -A, and see what they lack with berth explain.
        - alert: BerthStarvingQueue
          # Long-waiting work lacks room, and the queue runs nothing or less than its guarantee of what it asks for.
          expr: |
            scheduler_oldest_waiting_seconds{{ $ours }} > {{ .starvingQueue.seconds }}
            and on (queue) scheduler_waiting_pods{ {{- $labels }},reason="Unschedulable"} > 0
            and on (queue) (
              scheduler_queue_allocated{{ $ours }} < scheduler_queue_guaranteed{{ $ours }}
              and scheduler_queue_pending{{ $ours }} > 0
              or scheduler_queue_allocated{ {{- $labels }},resource="pods"} == 0
            )
          for: {{ .starvingQueue.for }}
          labels: {severity: warning}
          annotations:
            summary: Queue {{`{{ $labels.queue }}`}} has waited long, while below its guarantee or running nothing.
            description: See who holds the cluster with berth queues, and why its pods wait with berth explain.
{{- end }}
{{- end }}
