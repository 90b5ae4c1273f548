# docs/install.md explains the choices. Unknown keys are refused.

image:
  # Required: where you pushed the image that deploy/Containerfile builds.
  repository: ""
  # Empty means the chart's appVersion. A digest (sha256:…) wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# generic, k3s, rke2, microk8s or gke.
distribution: generic
# Shown in Slack messages.
clusterName: ""
# The URL of this repository's docs/ folder. Alerts and Slack messages link to the runbook in it.
docsUrl: ""
# text or json, for the remediator.
logFormat: text

namespace:
  # Make the namespace part of the release, with the Pod Security labels that the exporter needs.
  create: false

crd:
  install: true

admissionPolicy:
  # Lets an exporter write only its own node's GPUNode. Left out before Kubernetes 1.30.
  # Without it, no step is taken on a report.
  enabled: true

exporter:
  # The config file of docs/gpu-health.md, such as {ignore: ["0000:3b:00.0"], xids: {"109": watch}}.
  config: {}
  # Also serve dcgm-exporter's metric names.
  dcgmNames: false
  # Paths on the node.
  hostRoot: /
  # Where it remembers faults across restarts.
  stateDir: /var/lib/gpu-warden
  # The kubelet's --root-dir. Empty means the distribution's.
  kubeletDir: ""
  # The kubelet keeps this in /var/lib/kubelet/device-plugins, whatever its --root-dir.
  devicePluginDir: ""
  # None is only for nodes whose / is a private mount; a driver mounted later is then not seen.
  mountPropagation: HostToContainer
  # Empty means the chart's own class, which evicts nothing. Another may evict a training job.
  priorityClassName: ""
  # Grant the quota without which some clusters refuse a system-* priority. Always done on GKE.
  priorityQuota: false
  resources:
    # So that it fits on a full node. A request that is left out would be as high as its limit.
    requests: {cpu: "0", memory: "0"}
    limits: {memory: 512Mi}
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          # Virtual nodes run no DaemonSet.
          - matchExpressions:
              - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
              - {key: type, operator: NotIn, values: [virtual-kubelet]}
  maxUnavailable: 10%
  probes:
    startup: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
    liveness: {periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 4}
    readiness: {periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 3}
  extraArgs: []
  extraEnv: []
  podLabels: {}
  podAnnotations: {}

remediator:
  enabled: true
  # While true, it only plans, and is granted no write at all.
  dryRun: true
  # More than one needs database.postgres. A dry run elects no leader, so it always runs one.
  replicas: 1
  # The config file of docs/configure.md.
  config: {}
  # With dryRun false: `helm uninstall` releases the nodes that are well, and names the others.
  releaseOnUninstall: true
  # Empty means the chart's own class, which evicts nothing.
  priorityClassName: ""
  resources:
    requests: {cpu: 50m, memory: 200Mi}
    limits: {memory: 1Gi}
  nodeSelector: {kubernetes.io/os: linux}
  # Cordons are tolerated whatever is set here.
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
  # It prefers nodes that have none of these labels.
  gpuNodeLabels:
    - nvidia.com/gpu.present
    - feature.node.kubernetes.io/pci-10de.present
    - feature.node.kubernetes.io/amd-gpu
    - intel.feature.node.kubernetes.io/gpu
    - cloud.google.com/gke-accelerator
    - k8s.amazonaws.com/accelerator
    - karpenter.k8s.aws/instance-gpu-count
    - kubernetes.azure.com/accelerator
  # A key given here, such as nodeAffinity, replaces the chart's own.
  affinity: {}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  probes:
    # Ten minutes, for a migration of the database.
    startup: {periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 300}
    liveness: {periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 4}
    readiness: {periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 3}
  extraArgs: []
  extraEnv: []
  # For example, the certificate authority of your Postgres.
  extraVolumes: []
  extraVolumeMounts: []
  podLabels: {}
  podAnnotations: {}

database:
  # SQLite's volume. It must be a block device or a local disk, not NFS.
  persistence:
    # Set false where there is no StorageClass. The history then ends with the pod.
    enabled: true
    # Empty means the cluster's default; "-" means none, for a volume that you made yourself.
    storageClass: ""
    size: 2Gi
    existingClaim: ""
  # A Secret that holds postgresql://USER:PASSWORD@HOST/DATABASE. It replaces SQLite.
  postgres:
    secretName: ""
    urlKey: url

slack:
  # A Secret that holds a webhook URL or, if channel is set, a bot token.
  secretName: ""
  channel: ""
  webhookUrlKey: webhook-url
  tokenKey: token

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

# ConfigMaps for Grafana's sidecar.
dashboards:
  enabled: false
  # Empty means the release's.
  namespace: ""
  labels: {grafana_dashboard: "1"}
  annotations: {}

networkPolicy:
  enabled: false
  # Who may read /metrics. Empty means nobody.
  scrapers:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  # Open, since only you know where the API server, DNS, Postgres and Slack are.
  egress: [{}]
