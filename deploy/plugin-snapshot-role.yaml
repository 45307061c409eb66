# `kubectl etcd snapshot save` on a StatefulSet. Bind it in the etcd's namespace. It changes no Kubernetes object, but its
# holder can read the Secrets there, and all of etcd's data.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubectl-etcd-snapshot
rules:
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [configmaps, persistentvolumeclaims, secrets], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
