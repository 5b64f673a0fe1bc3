{{- with include "storage-migrator.guard" . | fromJson }}
{{- if eq (int .port) (int $.Values.listen.port) }}
{{- fail "guard.port and listen.port must differ" }}
{{- end }}
{{- $name := include "storage-migrator.name" $ -}}
# The controller sets the caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "storage-migrator.metadata" (list $ "") | nindent 2 }}
webhooks:
  - name: guard.storage-migrator.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: {{ .failurePolicy }}
    timeoutSeconds: 10
    rules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        operations: [UPDATE, DELETE]
        scope: Cluster
    {{- if eq .failurePolicy "Fail" }}
    # The upgrade that repairs the controller must not depend on the controller.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [storage-migrator]}
    {{- end }}
    clientConfig:
      {{- if .url }}
      url: {{ quote .url }}
      {{- else }}
      service:
        namespace: {{ quote $.Release.Namespace }}
        name: {{ quote $name }}
        port: {{ int .port }}
        path: /validate
      {{- end }}
---
# The controller puts its certificate here. As the Secret exists, it needs no right to create one.
apiVersion: v1
kind: Secret
metadata:
  {{- include "storage-migrator.metadata" (list $ "-guard") | nindent 2 }}
  namespace: {{ quote $.Release.Namespace }}
type: Opaque
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "storage-migrator.metadata" (list $ "-certificate") | nindent 2 }}
  namespace: {{ quote $.Release.Namespace }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ print $name "-guard" | quote }}]
    verbs: [get, patch]
---
{{ include "storage-migrator.binding" (list $ "-certificate" $.Release.Namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "storage-migrator.metadata" (list $ "-guard") | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ quote $name }}]
    verbs: [get, list, watch, patch]
---
{{ include "storage-migrator.binding" (list $ "-guard" "") }}
{{- end }}
