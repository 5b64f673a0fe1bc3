{{- if and (gt (int .Values.replicas) 1) (not .Values.leaderElection) }}
{{- fail "replicas above 1 would each do the same work: set leaderElection=true, or replicas=1" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "storage-migrator.metadata" (list . "") | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ int .Values.replicas }}
  selector:
    matchLabels:
      {{- include "storage-migrator.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "storage-migrator.labels" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "storage-migrator.name" . | quote }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: controller
          image: {{ include "storage-migrator.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- /* The kubelet expands $(NAME) in arguments, and reads $$ as one $. */}}
            {{- range include "storage-migrator.args" . | fromJsonArray }}
            - {{ replace "$" "$$" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ int .Values.listen.port }}
            {{- with include "storage-migrator.guard" . | fromJson }}
            - name: guard
              containerPort: {{ int .port }}
            {{- end }}
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            timeoutSeconds: 5
          {{- range $key := list "resources" "securityContext" }}
          {{- with get $.Values $key }}
          {{- dict $key . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
