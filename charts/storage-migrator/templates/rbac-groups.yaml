{{- if include "storage-migrator.migrates" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "storage-migrator.metadata" (list . "-groups") | nindent 2 }}
rules:
  {{- with include "storage-migrator.groups" (list . "") | fromJsonArray }}
  - apiGroups: {{ toJson . }}
    resources: ["*"]
    verbs: [get, list, patch]
  {{- end }}
  # This reaches every CRD. The admission policy confines it to the controller's groups.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingwebhookconfigurations
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - validatingwebhookconfigurations
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    verbs: [list]
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
{{ include "storage-migrator.binding" (list . "-groups" "") }}
{{- end }}
