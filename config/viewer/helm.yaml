# Lets `check` read Helm's stored releases. RBAC cannot single those out, so whoever holds this role can read
# EVERY Secret and ConfigMap where it is bound. docs/start/install.md says what that exposes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: storage-migrator-viewer-helm
  labels:
    app.kubernetes.io/name: storage-migrator
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list]
