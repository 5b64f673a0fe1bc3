apiVersion: v1
kind: Service
metadata:
  {{- include "storage-migrator.metadata" (list . "") | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    {{- include "storage-migrator.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ int .Values.listen.port }}
      targetPort: http
    {{- with include "storage-migrator.guard" . | fromJson }}
    - name: guard
      port: {{ int .port }}
      targetPort: guard
    {{- end }}
