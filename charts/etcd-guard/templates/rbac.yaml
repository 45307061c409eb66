{{- $name := include "etcd-guard.name" . }}
{{- define "etcd-guard.binding" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .role }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "etcd-guard.name" .root }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "etcd-guard.metadata" . | nindent 2 }}
---
# What the webhook needs in each guarded namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "etcd-guard.labels" . | nindent 4 }}
rules:
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
  {{- if .Values.readSecrets }}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  {{- end }}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  - {apiGroups: [cluster.x-k8s.io], resources: [clusters, machines], verbs: [get, list]}
  - {apiGroups: [controlplane.cluster.x-k8s.io], resources: [kubeadmcontrolplanes], verbs: [get, list]}
  - {apiGroups: [controlplane.cluster.x-k8s.io], resources: [kthreescontrolplanes, rke2controlplanes, taloscontrolplanes], verbs: [get]}
  - {apiGroups: [etcdcluster.cluster.x-k8s.io], resources: [etcdadmclusters], verbs: [get, list]}
  - {apiGroups: [operator.karmada.io], resources: [karmadas], verbs: [get]}
  - {apiGroups: [druid.gardener.cloud], resources: [etcds], verbs: [get]}
  - {apiGroups: [operator.etcd.io, etcd.aenix.io], resources: [etcdclusters], verbs: [get]}
  - {apiGroups: [hypershift.openshift.io], resources: [hostedcontrolplanes], verbs: [get]}
  - {apiGroups: [k0smotron.io], resources: [clusters], verbs: [get]}
  {{- range .Values.extraOwners }}
  {{- $parts := splitn "." 2 . }}
  - {apiGroups: [{{ quote $parts._1 }}], resources: [{{ quote $parts._0 }}], verbs: [get]}
  {{- end }}
{{- range .Values.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not . }}Cluster{{ end }}RoleBinding
metadata:
  name: {{ $name }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "etcd-guard.labels" $ | nindent 4 }}
{{ include "etcd-guard.binding" (dict "root" $ "kind" "ClusterRole" "role" $name) }}
{{- end }}
---
# What it needs of objects that are in no namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-cluster
  labels:
    {{- include "etcd-guard.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    {{- with .Values.namespaces }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [get]
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [kubermatic.k8c.io], resources: [clusters], verbs: [get]}
  {{- if include "etcd-guard.selfManaged" . }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-cluster
  labels:
    {{- include "etcd-guard.labels" . | nindent 4 }}
{{ include "etcd-guard.binding" (dict "root" . "kind" "ClusterRole" "role" (print $name "-cluster")) }}
{{- if include "etcd-guard.selfManaged" . }}
---
# Its own certificates. `create` and `patch` bring the Secret back if someone deletes it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-tls
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "etcd-guard.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-tls], verbs: [get, update, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-tls
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "etcd-guard.labels" . | nindent 4 }}
{{ include "etcd-guard.binding" (dict "root" . "kind" "Role" "role" (print $name "-tls")) }}
{{- end }}
