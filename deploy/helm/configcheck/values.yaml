image:
  # No image is published. docs/cluster.md says how to build and push one.
  repository: configcheck
  tag: ""  # The chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Goldens by name, each as the text of its file: --set-file goldens.pool=golden.yaml
# They must be text, since Helm would read 12.10 as the number 12.1.
goldens: {}

audit:
  enabled: true
  schedule: "*/15 * * * *"
  # What to compare with when there are no goldens: peers, catalogue or rules.
  withoutGoldens: peers
  # A label selector. Empty is every GPU node.
  selector: ""
  # Exec into GPU containers. Without it, only nodes are checked and the audit gets no right to exec.
  workloads: true
  # Probe nodes that have no fresh snapshot with a short-lived pod. Without it, only agents are read.
  probePods: true
  probeImage: busybox:1.37
  timeoutSeconds: 60
  parallel: 64
  deadlineSeconds: 840
  conditions: true
  events: true
  pushgateway: ""
  webhook:
    # A Secret of yours that holds the URL.
    secretName: ""
    secretKey: url
    format: auto  # auto, json or slack
  taint:
    enabled: false
    max: 10%
  dryRun: false
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

agent:
  enabled: false
  intervalSeconds: 120
  port: 9847
  # Keeps each agent to its own node's snapshot. It needs Kubernetes 1.30 or later.
  admissionPolicy: true
  priorityClassName: ""
  resources:
    requests: {cpu: 10m, memory: 96Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations:
    - operator: Exists
  # A node with any of these labels is a GPU node. Not used if nodeSelector is set.
  gpuNodeLabels:
    - cloud.google.com/gke-accelerator
    - nvidia.com/gpu.present
    - nvidia.com/gpu.product
    - feature.node.kubernetes.io/pci-10de.present
    - kubernetes.azure.com/accelerator
    - karpenter.k8s.aws/instance-gpu-manufacturer

# RBAC subjects who may run `status`, and `diff` and `gate` with `--via agent`.
# For example: [{kind: Group, name: ml-users}, {kind: ServiceAccount, name: trainer, namespace: ml}]
readers: []

# These two need the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
  driftFor: 1m
  unknownFor: 30m
  staleSeconds: 3600
# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
