# Name the registry that you have pushed the image to.
image:
  repository: localhost/rolloutchain
  # Defaults to the chart's appVersion.
  tag: ""
  # sha256:…; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads and the others stand by.
replicaCount: 2
# Turn off only with one replica. An upgrade then signals the old pod before it starts the new one, and they may overlap for 2 s.
leaderElect: true
# Watch one namespace, with Roles in place of ClusterRoles. Empty watches all.
watchNamespace: ""
# How many chains to reconcile at once.
concurrency: 16
# text or json.
logFormat: json
extraEnv: []

# The Prometheus that answers the chains' checks.
prometheus:
  url: ""
  # A Secret in the release's namespace with a bearer token. The kubelet mounts it; the operator cannot read it.
  tokenSecret: {name: "", key: token}
  # The same, with a user name and password, in place of the token.
  basicAuthSecret: {name: "", usernameKey: username, passwordKey: password}
  # The same, where each key is a header to send, such as X-Scope-OrgID.
  headersSecret: {name: ""}
  # The same, with Prometheus's certificate or the authorities that it may come from, as PEM.
  caSecret: {name: "", key: ca.crt}

crd:
  # The CRD is upgraded with the release and outlives it. Turn off in all releases but one.
  install: true

# Holds a StatefulSet in the write that would restart its pods. Steps with a workloadRef need it.
webhook:
  # With watchNamespace, an admin also has to register it.
  enabled: true
  # The control plane of a private GKE cluster reaches only this port of a pod, and 443.
  port: 10250
# For a control plane that cannot reach pods at all. It needs another webhook.port, and the `privileged` Pod Security level.
hostNetwork: false

rbac:
  # The operator's roles and bindings.
  create: true
  # Let the operator run commands in pods, for exec hooks. Only those who may do that themselves can write one.
  exec: false
  # Let the operator raise the requests of claims, for chains with growVolumes. It can never delete one.
  growVolumes: false
  # Roles named <release>-view and <release>-edit, for people.
  userRoles: true
  # Add those to the built-in view, edit and admin roles. Needs an empty watchNamespace.
  aggregate: true

serviceAccount:
  create: true
  # Defaults to the release's full name.
  name: ""
  annotations: {}

# Sized from docs/figures.md.
resources:
  requests: {cpu: 10m, memory: 48Mi}
  limits: {memory: 256Mi}

# Made only when there is more than one replica.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# These two meet the `restricted` Pod Security level.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
# Empty prefers a different node for each replica.
affinity: {}
topologySpreadConstraints: []

metrics:
  # "::" where pods have IPv6 addresses. The webhook listens there too.
  host: 0.0.0.0
  # For /metrics and the probes, on the pod and the Service.
  port: 8080
  # Needs the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  # Needs the Prometheus Operator's CRDs.
  prometheusRule:
    enabled: false
    labels: {}
    # How long a chain is Stalled before the alert fires.
    stalledFor: 2m
    # How long a step may run without coming to an approval or a soak.
    slowStepSeconds: 3600
    # How long a StatefulSet's pods may be kept from its template, whatever the cause.
    heldBackSeconds: 86400
    # How long a pod may wait to be evicted.
    drainWaitingSeconds: 1800
    # Where you serve docs/on-call.md.
    runbookUrl: docs/on-call.md
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# Allows only the metrics port and the webhook's in.
networkPolicy:
  enabled: false
  # Peers that may scrape. Empty allows all.
  from: []
  # Peers that may call the webhook, which must include the API server. Empty allows all.
  webhookFrom: []
  # Egress rules, which must let it reach the API server, DNS, Prometheus and the pods of http hooks. Empty leaves egress open.
  egress: []

nameOverride: ""
fullnameOverride: ""
