# Groups under k8s.io that only ever hold CRDs, and so count as custom. The binary has the same list.
- autoscaling.k8s.io
- gateway.networking.k8s.io
- groupsnapshot.storage.k8s.io
- inference.networking.k8s.io
- objectstorage.k8s.io
- policy.networking.k8s.io
- populator.storage.k8s.io
- snapshot.storage.k8s.io
