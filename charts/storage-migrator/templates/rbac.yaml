{{- /* What the controller needs with no group given. docs/start/install.md gives the reason for each right. */ -}}
{{- $name := include "storage-migrator.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "storage-migrator.metadata" (list . "") | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "storage-migrator.metadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [storage-migrator.io]
    resources: [storagemigrations]
    verbs: [get, list, watch, create]
  - apiGroups: [storage-migrator.io]
    resources: [storagemigrations/status]
    verbs: [patch]
---
{{ include "storage-migrator.binding" (list . "" "") }}
---
# Events about a cluster-scoped object live in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "storage-migrator.metadata" (list . "-events") | nindent 2 }}
  namespace: default
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
{{ include "storage-migrator.binding" (list . "-events" "default") }}
{{- if .Values.leaderElection }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "storage-migrator.metadata" (list . "-lease") | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name | quote }}]
    verbs: [get, patch]
  # RBAC cannot confine a create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
{{ include "storage-migrator.binding" (list . "-lease" .Release.Namespace) }}
{{- end }}
