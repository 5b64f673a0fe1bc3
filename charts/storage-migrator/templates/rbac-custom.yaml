{{- if include "storage-migrator.hasCustom" . -}}
{{- $name := include "storage-migrator.name" . -}}
# The controller keeps this role's rules in step with the CRDs. It has none here, so that a re-apply leaves them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "storage-migrator.metadata" (list . "-custom") | nindent 2 }}
---
{{ include "storage-migrator.binding" (list . "-custom" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "storage-migrator.metadata" (list . "-manage-role") | nindent 2 }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [{{ print $name "-custom" | quote }}]
    verbs: [get, list, watch, patch, escalate]
---
{{ include "storage-migrator.binding" (list . "-manage-role" "") }}
---
# Without this policy, the right above would be as good as cluster-admin.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "storage-migrator.metadata" (list . "-custom") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: ["*"]
        resources: [clusterroles]
        resourceNames: [{{ print $name "-custom" | quote }}]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  validations:
    - expression: >-
        !has(object.aggregationRule) && ["labels", "annotations", "ownerReferences", "finalizers"].all(key,
        dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key])
      reason: Forbidden
      message: storage-migrator may change only the rules of its role
    - expression: >-
        !has(object.rules) || dyn(object.rules) == null || object.rules.all(rule, !has(rule.nonResourceURLs)
        && rule.verbs.all(verb, verb in ["get", "list", "patch"])
        && rule.resources.all(resource, !resource.contains("*"))
        && rule.apiGroups.all(group, {{ include "storage-migrator.isCustom" . | nindent 8 | trim }}))
      reason: Forbidden
      message: storage-migrator may give itself only get, list and patch, on named resources of custom API groups
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "storage-migrator.metadata" (list . "-custom") | nindent 2 }}
spec:
  policyName: {{ print $name "-custom" | quote }}
  validationActions: [Deny]
{{- end }}
