{{- /* A template, as Helm never upgrades crds/. Kept on uninstall, as deleting it deletes every request. */ -}}
{{- if .Values.crd.install }}
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
apiVersion: {{ $crd.apiVersion }}
kind: {{ $crd.kind }}
metadata:
  name: {{ $crd.metadata.name }}
  labels:
    {{- include "storage-migrator.labels" (list . dict) | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  {{- toYaml $crd.spec | nindent 2 }}
{{- end }}
