image:
  repository: etcd-guard
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:...
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicaCount: 2

# enforce denies unsafe changes. warn admits everything, even while the webhook is down, and only warns.
mode: enforce
# Also deny risky changes that otherwise get a warning.
strict: false

# Guard only these namespaces, and get no RBAC in others. Empty means all. Each must exist.
# Nodes are guarded only if kube-system is among them.
namespaces: []
# false leaves out the entries for Nodes, which matter on k3s and RKE2.
guardNodes: true
# Other operators' resources that own an etcd's StatefulSet, as PLURAL.GROUP. The deletion of one is then teardown.
extraOwners: []
# false takes away access to Secrets. An etcd that needs credentials is then judged blind, and a Helm uninstall is not seen.
readSecrets: true
# A ValidatingAdmissionPolicy that keeps the webhook from writing any Lease but its own.
leasePolicy: true

logLevel: info
# Listen on IPv6 too, for a cluster whose Pods have IPv6 addresses.
ipv6: false
# The Pod's ports. The API server must be able to reach the first.
ports:
  https: 8443
  admin: 8080
hostNetwork: false
# Leave the user and group to OpenShift.
openShift: false

certificates:
  # How long a certificate that the webhook issues for itself lasts.
  lifetime: 90d
  certManager:
    enabled: false
    # Empty makes a CA for this release. An issuer of your own must fill in ca.crt.
    issuerRef: {}

webhook:
  # On the ValidatingWebhookConfiguration.
  annotations: {}
  # https://HOST:PORT of a webhook that runs outside the cluster. The chart then deploys no Pods.
  url: ""
  # Base64 of the PEM bundle. Leave it empty if that webhook runs with --tls-secret.
  caBundle: ""

resources:
  requests:
    cpu: 50m
    memory: 48Mi
  limits:
    memory: 256Mi

podDisruptionBudget: true
priorityClassName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
dashboard:
  enabled: false
  # What Grafana's sidecar looks for.
  labels:
    grafana_dashboard: "1"

networkPolicy:
  enabled: false
  # NetworkPolicy peers. Empty admits any source, so name your API servers here.
  reviewsFrom: []
  metricsFrom: []
