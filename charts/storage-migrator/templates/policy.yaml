{{- if include "storage-migrator.hasPolicy" . -}}
{{- $name := include "storage-migrator.name" . -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "storage-migrator.metadata" (list . "") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions, customresourcedefinitions/status]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  variables:
    - name: groups
      expression: {{ include "storage-migrator.groups" (list . "") | squote }}
    - name: isStatus
      expression: has(request.subResource) && request.subResource == "status"
  validations:
    # A write that leaves the spec alone passes: that is how CRDs themselves are rewritten after a key rotation.
    - expression: request.operation == "UPDATE" && (variables.isStatus || object.spec == oldObject.spec)
      reason: Forbidden
      message: storage-migrator may not write a CRD's spec
    - expression: >-
        !variables.isStatus || variables.groups.exists(group, group == "*" || group == oldObject.spec.group)
        {{- if include "storage-migrator.hasCustom" . }}
        || [oldObject.spec.group].all(group, {{ include "storage-migrator.isCustom" . | nindent 8 | trim }})
        {{- end }}
      reason: Forbidden
      message: storage-migrator may trim only CRDs in its own groups; add this one's to the chart value apiGroups
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "storage-migrator.metadata" (list . "") | nindent 2 }}
spec:
  policyName: {{ $name | quote }}
  validationActions: [Deny]
{{- if include "storage-migrator.guard" . | fromJson }}
---
# Whoever can change a webhook's rules or address can have every Secret sent to them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "storage-migrator.metadata" (list . "-guard") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [validatingwebhookconfigurations]
        resourceNames: [{{ quote $name }}]
        operations: [UPDATE]
  matchConditions:
    - name: is-the-controller
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  variables:
    - name: after
      expression: dyn(object.webhooks[0])
    - name: before
      expression: dyn(oldObject.webhooks[0])
  validations:
    - expression: >-
        size(object.webhooks) == 1 && size(variables.after) == size(variables.before)
        && variables.before.all(key, key == "clientConfig" || variables.after[key] == variables.before[key])
        && ["url", "service"].all(key, variables.after.clientConfig[?key] == variables.before.clientConfig[?key])
        && ["labels", "annotations", "ownerReferences", "finalizers"].all(key,
        dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key])
      reason: Forbidden
      message: storage-migrator may change only the caBundle of its webhook
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "storage-migrator.metadata" (list . "-guard") | nindent 2 }}
spec:
  policyName: {{ print $name "-guard" | quote }}
  validationActions: [Deny]
{{- end }}
{{- end }}
