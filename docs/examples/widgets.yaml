# Owned by the shop team.
apiVersion: example.com/v1alpha1
kind: Widget
metadata:
  name: small
spec:
  size: 1
  color: red
---
apiVersion: example.com/v1alpha1
kind: Widget
metadata:
  name: large
spec:
  size: 9  # enough for the holidays
