{{- /* Whoever can create and read Secrets in a namespace can get the token of any account there, so this one holds nothing else. */ -}}
{{- $namespace := include "storage-migrator.savedNamespace" . -}}
{{- if has $namespace (list .Release.Namespace "default" "kube-system") }}
{{- fail (printf "savedValues.namespace must name a namespace that holds nothing else, and %s does" $namespace) }}
{{- end }}
{{- /* Another release of this chart may have made it, and left it behind. */ -}}
{{- $found := lookup "v1" "Namespace" "" $namespace -}}
{{- $owner := list (dig "metadata" "annotations" "meta.helm.sh/release-namespace" "" $found) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) -}}
{{- $isOfAnother := and (eq (dig "metadata" "labels" "app.kubernetes.io/name" "" $found) "storage-migrator") (not (deepEqual $owner (list .Release.Namespace .Release.Name))) -}}
{{- if and (dig "createNamespace" true (.Values.savedValues | default dict)) (not $isOfAnother) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote $namespace }}
  labels:
    {{- include "storage-migrator.labels" (list . dict) | nindent 4 }}
  # It may hold the only copy of a value, so no uninstall and no prune deletes it.
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "storage-migrator.metadata" (list . "-saved-values") | nindent 2 }}
  namespace: {{ quote $namespace }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, list, delete]
---
{{ include "storage-migrator.binding" (list . "-saved-values" $namespace) }}
