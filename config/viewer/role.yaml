apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: storage-migrator-viewer
  labels:
    app.kubernetes.io/name: storage-migrator
rules:
  # The groups of your CRDs, each in full. "*" would include Secrets, as RBAC cannot leave one group out.
  - apiGroups: [example.com]
    resources: ["*"]
    verbs: [get, list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [storage-migrator.io]
    resources: [storagemigrations]
    verbs: [get, list, watch]
  # Webhooks and policies can name a version that is going away.
  - apiGroups: [admissionregistration.k8s.io]
    resources: ["*"]
    verbs: [get, list]
  # The API server's metrics show which versions clients still use.
  - nonResourceURLs: [/metrics]
    verbs: [get]
  # An object of any kind can name the old version in its ownerReferences. These are the built-in kinds,
  # less Secrets and ConfigMaps.
  - apiGroups: [""]
    resources:
      - componentstatuses
      - endpoints
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - podtemplates
      - replicationcontrollers
      - resourcequotas
      - serviceaccounts
      - services
    verbs: [list]
  - apiGroups:
      - apiregistration.k8s.io
      - apps
      - autoscaling
      - batch
      - certificates.k8s.io
      - coordination.k8s.io
      - discovery.k8s.io
      - flowcontrol.apiserver.k8s.io
      - networking.k8s.io
      - node.k8s.io
      - policy
      - rbac.authorization.k8s.io
      - resource.k8s.io
      - scheduling.k8s.io
      - storage.k8s.io
      - storagemigration.k8s.io
    resources: ["*"]
    verbs: [list]
