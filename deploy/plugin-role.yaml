# All that `kubectl etcd` does. Bound cluster-wide, this is close to cluster-admin: it reads Secrets and creates
# StatefulSets. Where you can, bind it in the etcd's namespace alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-etcd
rules:
  # Find the members, their settings and their credentials. A log shows that a member has lost its data.
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list]}
  - {apiGroups: [""], resources: [namespaces, nodes, persistentvolumeclaims, pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [configmaps, pods/log, secrets, services], verbs: [get]}
  # Why a Pod does not run, and whether the webhook guards it.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list]}
  # The Event that says who ran a command.
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # Reach them. A WebSocket is a `get`, and newer API servers ask for `create` as well.
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
  # The ledger, and the lock in it.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  # scale, remove, replace, repair and allow.
  - {apiGroups: [apps], resources: [statefulsets], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [patch, delete]}
  - {apiGroups: [""], resources: [nodes, persistentvolumeclaims], verbs: [delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [patch]}
  # A seed Pod, its PVC, and the Service that must show it. The last two are asked first whether those would fit.
  - {apiGroups: [""], resources: [persistentvolumeclaims, pods], verbs: [create]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, services], verbs: [patch]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
  # certs renew.
  - {apiGroups: [""], resources: [secrets], verbs: [patch]}
  # create.
  - {apiGroups: [apps], resources: [statefulsets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets, services], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, create, patch]}
  # Cluster API.
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list, patch, delete]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get, patch]}
  - {apiGroups: [controlplane.cluster.x-k8s.io], resources: [kubeadmcontrolplanes], verbs: [get, patch]}
  - {apiGroups: [etcdcluster.cluster.x-k8s.io], resources: [etcdadmclusters], verbs: [get, patch]}
  # Operators. Add `get` for any other kind that owns an etcd's StatefulSet.
  - {apiGroups: [kubermatic.k8c.io], resources: [clusters], verbs: [get, patch]}
  - {apiGroups: [operator.karmada.io], resources: [karmadas], verbs: [get, patch]}
  - {apiGroups: [operator.etcd.io], resources: [etcdclusters], verbs: [get, patch]}
  - {apiGroups: [etcd.aenix.io], resources: [etcdclusters], verbs: [get]}
  - {apiGroups: [druid.gardener.cloud], resources: [etcds], verbs: [get, patch]}
  - {apiGroups: [hypershift.openshift.io], resources: [hostedcontrolplanes], verbs: [get]}
  - {apiGroups: [k0smotron.io], resources: [clusters], verbs: [get]}
  - {apiGroups: [controlplane.cluster.x-k8s.io], resources: [kthreescontrolplanes, rke2controlplanes, taloscontrolplanes], verbs: [get]}
