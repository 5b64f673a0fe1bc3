apiVersion: v1
kind: Namespace
metadata:
  name: storage-migrator
  labels:
    pod-security.kubernetes.io/enforce: restricted
