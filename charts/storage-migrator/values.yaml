# README.md describes every value.

# The API groups that the controller may migrate and guard. This one list sets its RBAC, its admission policy and --api-groups.
#   [custom]              every custom resource, also of operators that come later; it takes Kubernetes 1.30, or else counts for nothing
#   []                    observe only: it reports what needs migration, and can change none of it
#   [example.com, core]   those exact groups, which can stand beside custom; the core group, which holds Secrets, is `core` or ""
#   ["*"]                 every group, Secrets included: as good as cluster-admin
apiGroups: [custom]

# Automatic migration, and globs over CRD names that narrow it.
auto: true
include: []
exclude: []

# null leaves each at the binary's default.
soak: null
settle: null
recheck: null
qps: null
concurrency: null

# The URL of every API server, where they can be reached one by one.
apiServers: []

# Where the values are kept that a rewrite removes: Secrets, in a namespace that holds nothing else. An uninstall leaves it.
savedValues:
  namespace: storage-migrator-saved
  createNamespace: true

# The admission webhook that refuses a change of a CRD which would destroy data.
guard:
  mode: deny # deny, warn or off
  failurePolicy: Ignore # With Fail, no CRD can be changed or deleted while the controller is down.
  port: 9443
  url: "" # For a controller outside the cluster: https://HOST:PORT/validate

logFormat: text

# More arguments for the controller, such as --retry-for=90s.
extraArgs: []

replicas: 1
leaderElection: true

# Probes and metrics. On an IPv6 cluster, use the address "[::]".
listen:
  address: 0.0.0.0
  port: 8080

# A released chart names the released image. From a checkout, build the Dockerfile, push it, and name it here.
image:
  repository: storage-migrator
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

crd:
  install: true

# Takes effect from Kubernetes 1.30.
admissionPolicy:
  enabled: true

flowSchema:
  enabled: false
  shares: 5
  matchingPrecedence: 850

serviceMonitor:
  enabled: false
  interval: 60s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
  # The address of the manual, which the alerts link to. A released chart names that of its own version.
  docsUrl: docs

# A ConfigMap for Grafana's sidecar. With no labels given, it gets grafana_dashboard: "1".
grafanaDashboard:
  enabled: false
  labels: {}

serviceAccount:
  annotations: {}

resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 512Mi

# The image sets a numeric user. None is set here, so that a platform that assigns its own can.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Labels for every object, the pod included.
commonLabels: {}
podLabels: {}
podAnnotations: {}
extraEnv: []
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
topologySpreadConstraints: []

fullnameOverride: ""
