# `kubectl etcd list`, `status` and `endpoints`. It changes no Kubernetes object, but its holder can read Secrets and
# reach etcd, and so can do there whatever etcd's credentials allow.
# `status control-plane` also needs pods/exec in kube-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-etcd-status
rules:
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list]}
  - {apiGroups: [""], resources: [namespaces, nodes, persistentvolumeclaims, pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [configmaps, pods/log, secrets, services], verbs: [get]}
  - {apiGroups: [""], resources: [events, resourcequotas], verbs: [list]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list]}
  - {apiGroups: [cluster.x-k8s.io, kubermatic.k8c.io], resources: [clusters], verbs: [get]}
  - {apiGroups: [controlplane.cluster.x-k8s.io], resources: [kubeadmcontrolplanes], verbs: [get]}
  - {apiGroups: [etcdcluster.cluster.x-k8s.io], resources: [etcdadmclusters], verbs: [get]}
  - {apiGroups: [operator.karmada.io], resources: [karmadas], verbs: [get]}
  - {apiGroups: [etcd.aenix.io, operator.etcd.io], resources: [etcdclusters], verbs: [get]}
  - {apiGroups: [druid.gardener.cloud], resources: [etcds], verbs: [get]}
  - {apiGroups: [hypershift.openshift.io], resources: [hostedcontrolplanes], verbs: [get]}
  - {apiGroups: [k0smotron.io], resources: [clusters], verbs: [get]}
  - {apiGroups: [controlplane.cluster.x-k8s.io], resources: [kthreescontrolplanes, rke2controlplanes, taloscontrolplanes], verbs: [get]}
