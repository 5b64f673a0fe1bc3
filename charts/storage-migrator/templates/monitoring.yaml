{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "storage-migrator.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "storage-migrator.labels" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "storage-migrator.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval | quote }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "storage-migrator.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "storage-migrator.labels" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  {{- $docs := .Values.prometheusRule.docsUrl | default "docs" | trimSuffix "/" }}
  {{- .Files.Get "files/alerts.yaml" | replace "runbook_url: \"docs/" (print "runbook_url: \"" $docs "/") | nindent 2 }}
{{- end }}
{{- /* After `helm upgrade --reuse-values` from a chart that lacked this value, it is absent. */}}
{{- $dashboard := .Values.grafanaDashboard | default dict }}
{{- if $dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ print (include "storage-migrator.name" .) "-dashboard" | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "storage-migrator.labels" (list . ($dashboard.labels | default (dict "grafana_dashboard" "1"))) | nindent 4 }}
data:
  storage-migrator.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
