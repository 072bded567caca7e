{{- if and .Values.podMonitor.enabled .Values.agent.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "configcheck.name" . }}-agent
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict) .Values.podMonitor.labels (include "configcheck.labels" . | fromYaml) | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "configcheck.labels" . | nindent 6 }}
      app.kubernetes.io/component: agent
  podMetricsEndpoints:
    - {port: metrics, interval: 60s, honorLabels: true}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "configcheck.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict) .Values.alerts.labels (include "configcheck.labels" . | fromYaml) | toJson }}
spec:
  groups:
    - name: configcheck
      rules:
        - alert: ConfigcheckDrift
          expr: max by (node) (configcheck_node_drift) == 1
          for: {{ .Values.alerts.driftFor }}
          labels: {severity: warning}
          annotations:
            summary: {{ "{{ $labels.node }} has drifted" | quote }}
            description: "`configcheck status` shows what differs, and the fix."
        - alert: ConfigcheckUnknown
          expr: max by (node) (configcheck_node_unknown) == 1
          for: {{ .Values.alerts.unknownFor }}
          labels: {severity: warning}
          annotations:
            summary: {{ "{{ $labels.node }} cannot be checked" | quote }}
            description: "`configcheck status` shows what could not be read."
        - alert: ConfigcheckStale
          expr: >-
            time() - configcheck_last_run_timestamp_seconds > {{ int .Values.alerts.staleSeconds }}
            or absent_over_time(configcheck_last_run_timestamp_seconds[{{ int .Values.alerts.staleSeconds }}s])
          for: 20m
          labels: {severity: warning}
          annotations:
            summary: No audit has published lately, so drift would go unseen
            description: Read the log of the audit's last Job, and check audit.pushgateway.
        - alert: ConfigcheckAgentStale
          expr: time() - max by (node) (configcheck_agent_last_publish_timestamp_seconds) > {{ mul .Values.agent.intervalSeconds 5 }}
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: {{ "The agent on {{ $labels.node }} is not publishing" | quote }}
            description: Gates that use --via agent will block on this node. Read the agent's log.
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "configcheck.name" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict) .Values.dashboard.labels (include "configcheck.labels" . | fromYaml) | toJson }}
data:
  configcheck.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
