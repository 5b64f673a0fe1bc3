{{- define "storage-migrator.name" -}}
{{- $default := ternary .Release.Name (printf "%s-storage-migrator" .Release.Name) (contains "storage-migrator" .Release.Name) -}}
{{- .Values.fullnameOverride | default $default | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "storage-migrator.selector" -}}
app.kubernetes.io/name: storage-migrator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Labels, from (list ROOT EXTRA). The chart's own win, so that no value breaks a selector; then EXTRA; then commonLabels. */}}
{{- define "storage-migrator.labels" -}}
{{- $root := first . -}}
{{- $own := include "storage-migrator.selector" $root | fromYaml -}}
{{- $_ := set $own "app.kubernetes.io/version" ($root.Chart.AppVersion | replace "+" "_") -}}
{{- $_ = set $own "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- merge $own (last . | default dict) ($root.Values.commonLabels | default dict) | toYaml -}}
{{- end -}}

{{/* Name and labels, from (list ROOT SUFFIX). */}}
{{- define "storage-migrator.metadata" -}}
{{- $root := first . -}}
name: {{ print (include "storage-migrator.name" $root) (last .) | quote }}
labels:
  {{- include "storage-migrator.labels" (list $root dict) | nindent 2 }}
{{- end -}}

{{/* Binds the role of the same name to the account, from (list ROOT SUFFIX NAMESPACE). No namespace: cluster-wide. */}}
{{- define "storage-migrator.binding" -}}
{{- $root := index . 0 -}}
{{- $suffix := index . 1 -}}
{{- $namespace := index . 2 -}}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "storage-migrator.metadata" (list $root $suffix) | nindent 2 }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ print (include "storage-migrator.name" $root) $suffix | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "storage-migrator.name" $root | quote }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end -}}

{{- define "storage-migrator.image" -}}
{{- $image := .Values.image -}}
{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end -}}

{{/* The groups that apiGroups names, as a JSON list, from (list ROOT CORE): RBAC spells the core group "", and the flag `core`. */}}
{{- define "storage-migrator.groups" -}}
{{- $core := last . -}}
{{- $groups := list -}}
{{- range without ((first .).Values.apiGroups | default list) "custom" -}}
{{- $groups = append $groups (ternary $core . (has . (list "" "core"))) -}}
{{- end -}}
{{- ternary (list "*") (uniq $groups) (has "*" $groups) | toJson -}}
{{- end -}}

{{/* Not empty where the controller keeps a role for every custom group. Only the policy makes that right safe to grant. */}}
{{- define "storage-migrator.hasCustom" -}}
{{- $groups := .Values.apiGroups | default list -}}
{{- if and (has "custom" $groups) (not (has "*" $groups)) (include "storage-migrator.hasPolicy" .) }}true{{ end -}}
{{- end -}}

{{/* Not empty unless it only observes. */}}
{{- define "storage-migrator.migrates" -}}
{{- if or (include "storage-migrator.hasCustom" .) (include "storage-migrator.groups" (list . "") | fromJsonArray) }}true{{ end -}}
{{- end -}}

{{/* CEL: whether the variable `group` is a custom group. */}}
{{- define "storage-migrator.isCustom" -}}
(group in {{ .Files.Get "files/custom-groups.yaml" | fromYamlArray | toJson }}
|| (group.contains(".") && !group.matches("(^|[.])(k8s|kubernetes|storage-migrator)[.]io$")))
{{- end -}}

{{/* Not empty where the policy is installed. The -0 admits versions such as v1.30.9-eks-1a2b3c. */}}
{{- define "storage-migrator.hasPolicy" -}}
{{- if and .Values.admissionPolicy.enabled (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end -}}
{{- end -}}

{{/* `helm upgrade --reuse-values` brings no value that the earlier chart lacked. */}}
{{- define "storage-migrator.savedNamespace" -}}
{{- dig "namespace" "storage-migrator-saved" (.Values.savedValues | default dict) -}}
{{- end -}}

{{/*
The guard's values as JSON, or {} if it is off. With no group it can only warn, which is not worth a right that no policy confines.
*/}}
{{- define "storage-migrator.guard" -}}
{{- $guard := mergeOverwrite (dict "mode" "deny" "failurePolicy" "Ignore" "port" 9443 "url" "") (.Values.guard | default dict) -}}
{{- $isOff := has (toString (dig "mode" "deny" (.Values.guard | default dict))) (list "off" "false") -}}
{{- $isUseful := or (include "storage-migrator.migrates" .) (include "storage-migrator.hasPolicy" .) -}}
{{- ternary dict $guard (or $isOff (not $isUseful)) | toJson -}}
{{- end -}}

{{/* The controller's arguments as a JSON list. config/groups replaces the second by its position. */}}
{{- define "storage-migrator.args" -}}
{{- $groups := include "storage-migrator.groups" (list . "core") | fromJsonArray -}}
{{- $hasCustom := include "storage-migrator.hasCustom" . -}}
{{- if $hasCustom }}{{ $groups = prepend $groups "custom" }}{{ end -}}
{{- $args := list "controller"
      (print "--api-groups=" (join "," $groups))
      (printf "--listen=%s:%d" .Values.listen.address (int .Values.listen.port))
      (print "--log-format=" .Values.logFormat)
      (print "--save-namespace=" (include "storage-migrator.savedNamespace" .)) -}}
{{- if .Values.leaderElection -}}
{{- $args = concat $args (list "--leader-elect" (print "--lease-name=" (include "storage-migrator.name" .))) -}}
{{- end -}}
{{- if $hasCustom }}{{ $args = append $args (printf "--manage-role=%s-custom" (include "storage-migrator.name" .)) }}{{ end -}}
{{- with include "storage-migrator.guard" . | fromJson -}}
{{- $args = concat $args (list
      (print "--guard=" .mode)
      (printf "--guard-listen=%s:%d" $.Values.listen.address (int .port))
      (print "--guard-config=" (include "storage-migrator.name" $))) -}}
{{- end -}}
{{- if not .Values.auto }}{{ $args = append $args "--no-auto" }}{{ end -}}
{{- range .Values.include }}{{ $args = append $args (print "--include=" .) }}{{ end -}}
{{- range .Values.exclude }}{{ $args = append $args (print "--exclude=" .) }}{{ end -}}
{{- range .Values.apiServers }}{{ $args = append $args (print "--api-server=" .) }}{{ end -}}
{{- with .Values.soak }}{{ $args = append $args (print "--soak=" .) }}{{ end -}}
{{- with .Values.settle }}{{ $args = append $args (print "--settle=" .) }}{{ end -}}
{{- with .Values.recheck }}{{ $args = append $args (print "--recheck=" .) }}{{ end -}}
{{- with .Values.concurrency }}{{ $args = append $args (printf "--concurrency=%d" (int64 .)) }}{{ end -}}
{{- /* Zero means "no cap", so `with` will not do. */ -}}
{{- if not (kindIs "invalid" .Values.qps) }}{{ $args = append $args (printf "--qps=%d" (int64 .Values.qps)) }}{{ end -}}
{{- toJson $args -}}
{{- end -}}
