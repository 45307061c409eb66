{{/*
Which requests reach the webhook. One that meets all of `when` goes to the entry that fails closed if
`required` holds too, and otherwise to the one that fails open. So it never matches both.

Each resource has its own entries, because a condition that reads a missing field refuses the request.
*/}}
{{- define "etcd-guard.entries" -}}
{{- $notTerminating := "'!has(oldObject.metadata.deletionTimestamp)'" -}}
{{- $saysEtcd := "matches('(^|[^a-z])etcd|etcd([^a-z]|$)')" -}}
{{- $etcdByName := printf "request.name.%s" $saysEtcd -}}
{{- $etcdByNameOrLabel := printf "(oldObject.metadata.name.%s || %s)" $saysEtcd (include "etcd-guard.optedIn" "oldObject") -}}
{{- $secrets := ternary (list "secrets") (list) .Values.readSecrets -}}
{{- $noOverride := include "etcd-guard.noOverride" "oldObject" -}}

- name: statefulsets
  rule: {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE, DELETE]}
  when:
    not-terminating: oldObject == null || !has(oldObject.metadata.deletionTimestamp)
    looks-like-etcd: >-
      [oldObject, object].exists(o, o != null && (
      {{ include "etcd-guard.optedIn" "o" }} || {{ include "etcd-guard.runsEtcd" "o.spec.template" }}))
    changes-members: >-
      request.operation != 'UPDATE'
      || object.spec.?replicas != oldObject.spec.?replicas
      || object.spec.?ordinals.?start.orValue(0) != oldObject.spec.?ordinals.?start.orValue(0)
      || object.spec.template != oldObject.spec.template
      || object.spec.?persistentVolumeClaimRetentionPolicy != oldObject.spec.?persistentVolumeClaimRetentionPolicy
  required: >-
    [oldObject, object].all(o, o == null || {{ include "etcd-guard.noOverride" "o" }})

- name: scale
  rule: {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets/scale], operations: [UPDATE]}
  when:
    changes-replicas: object.?spec.?replicas.orValue(0) != oldObject.?spec.?replicas.orValue(0)
  required: {{ $etcdByName }}

- name: pods
  rule: {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [UPDATE, DELETE]}
  # The webhook's own Pods belong to a Deployment, so this keeps them away too.
  label: statefulset.kubernetes.io/pod-name
  when:
    running: >-
      !has(oldObject.metadata.deletionTimestamp)
      && !(oldObject.?status.?phase.orValue('') in ['Failed', 'Succeeded'])
      && !oldObject.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()
    looks-like-etcd: >-
      {{ include "etcd-guard.runsEtcd" "oldObject" }}
    may-stop-it: >-
      request.operation == 'DELETE'
      || object.spec.containers.map(c, c.?image) != oldObject.spec.containers.map(c, c.?image)
      || object.spec.?initContainers.orValue([]).map(c, c.?image) != oldObject.spec.?initContainers.orValue([]).map(c, c.?image)
      || object.spec.?activeDeadlineSeconds != oldObject.spec.?activeDeadlineSeconds
      || [oldObject, object].exists(o, o.metadata.?labels.orValue({}).exists(key, key != 'controller-revision-hash'
      && object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]))
  required: >-
    {{ $noOverride }}

- name: resizes
  rule: {apiGroups: [""], apiVersions: [v1], resources: [pods/resize], operations: [UPDATE]}
  label: statefulset.kubernetes.io/pod-name
  when:
    not-terminating: {{ $notTerminating }}
    looks-like-etcd: >-
      {{ include "etcd-guard.runsEtcd" "oldObject" }}
    may-restart-it: >-
      object.spec.containers.exists(c, c.?resizePolicy.orValue([]).exists(p, p.restartPolicy == 'RestartContainer'))
  required: >-
    {{ $noOverride }}

- name: evictions
  rule: {apiGroups: [""], apiVersions: [v1], resources: [pods/eviction], operations: [CREATE]}
  when:
    ends-in-ordinal: request.name.matches('-[0-9]+$')
    not-our-own: >-
      request.namespace != '{{ .Release.Namespace }}'
      || !request.name.matches('^{{ include "etcd-guard.name" . }}-[a-z0-9]+-[a-z0-9]{5}$')
  # Five digits are far more likely the random end of a Deployment's Pod than an ordinal.
  required: {{ $etcdByName }} && !request.name.matches('-[0-9]{5}$')

- name: claims
  rule: {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumeclaims], operations: [DELETE]}
  when:
    not-terminating: {{ $notTerminating }}
    may-hold-etcd: oldObject.metadata.name.matches('-[0-9]+$') || {{ $etcdByNameOrLabel }}
  required: >-
    {{ $etcdByNameOrLabel }} && {{ $noOverride }}

- name: services
  rule: {apiGroups: [""], apiVersions: [v1], resources: [services], operations: [DELETE]}
  when:
    not-terminating: {{ $notTerminating }}
    headless: oldObject.spec.?clusterIP.orValue('') == 'None'
  required: >-
    {{ $etcdByNameOrLabel }} && {{ $noOverride }}

- name: releases
  rule: {apiGroups: [""], apiVersions: [v1], resources: {{ append $secrets "configmaps" | toJson }}, operations: [UPDATE]}
  # Helm sets this on its record of the release before it deletes anything.
  labels: {owner: helm, status: uninstalling}

{{- if .Values.strict }}

- name: release-parts
  rule: {apiGroups: [""], apiVersions: [v1], resources: {{ concat $secrets (list "configmaps" "serviceaccounts" "services") | toJson }}, operations: [DELETE]}
  labels: {app.kubernetes.io/managed-by: Helm}
  when:
    not-headless: request.resource.resource != 'services' || oldObject.spec.?clusterIP.orValue('') != 'None'
{{- end }}

- name: namespaces
  rule: {apiGroups: [""], apiVersions: [v1], resources: [namespaces], operations: [DELETE]}
  when:
    not-terminating: {{ $notTerminating }}

- name: machines
  rule: {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], resources: [machines], operations: [DELETE]}
  when:
    not-terminating: {{ $notTerminating }}
    not-moving: >-
      !oldObject.metadata.?annotations[?'clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
    may-host-etcd: >-
      oldObject.metadata.?labels[?'cluster.x-k8s.io/control-plane'].hasValue()
      || oldObject.metadata.?labels[?'cluster.x-k8s.io/etcd-cluster'].hasValue()
  # Another controller's Machines are not judged, so they need not wait for the webhook.
  required: >-
    {{ $noOverride }} && oldObject.metadata.?ownerReferences.orValue([]).all(owner, !owner.?controller.orValue(false)
    || owner.kind in ['KubeadmControlPlane', 'EtcdadmCluster', 'RKE2ControlPlane', 'KThreesControlPlane', 'TalosControlPlane'])

{{- if and (ne (toString .Values.guardNodes) "false") (or (not .Values.namespaces) (has "kube-system" .Values.namespaces)) }}

- name: nodes
  rule: {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [DELETE]}
  when:
    not-terminating: {{ $notTerminating }}
  # Only k3s and RKE2 remove a member with its Node. An autoscaler must never wait for the webhook.
  required: >-
    oldObject.metadata.?labels[?'node-role.kubernetes.io/etcd'].hasValue() && {{ $noOverride }}

- name: node-removals
  rule: {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  label: node-role.kubernetes.io/etcd
  when:
    changes-remove: >-
      ['etcd.k3s.cattle.io/remove', 'etcd.rke2.cattle.io/remove'].exists(key,
      object.metadata.?annotations[?key].orValue('').lowerAscii() == 'true'
      && oldObject.metadata.?annotations[?key].orValue('').lowerAscii() != 'true')
  required: >-
    {{ $noOverride }}
{{- end }}
{{- end }}

{{/* Each of these takes the CEL for an object, and gives one line of CEL. */}}

{{- define "etcd-guard.optedIn" -}}
{{ . }}.?metadata.?labels[?'etcd-guard.io/guard'].orValue('') == 'true'
{{- end }}

{{/* CEL has no clock, so any override fails open, and the webhook checks its time. */}}
{{- define "etcd-guard.noOverride" -}}
!{{ . }}.metadata.?annotations[?'etcd-guard.io/allow-until'].hasValue()
{{- end }}

{{- define "etcd-guard.runsEtcd" -}}
{{ include "etcd-guard.optedIn" . }} || {{ . }}.spec.containers.exists(c, {{ include "etcd-guard.isEtcdContainer" . | replace "\n" " " }})
{{- end }}

{{/* `contains` goes before `matches`, so that a long unrelated script stays within CEL's cost limit. */}}
{{- define "etcd-guard.isEtcdContainer" -}}
c.name == 'etcd'
|| c.?image.orValue('').matches('(^|[^a-z])etcd([^a-z/][^/]*)?$')
|| c.?env.orValue([]).exists(e, e.name in ['ETCD_NAME', 'ETCD_INITIAL_CLUSTER', 'ETCD_DATA_DIR', 'ETCD_LISTEN_PEER_URLS'])
|| (c.?command.orValue([]) + c.?args.orValue([])).exists(text,
text.contains('--initial-cluster') || text.contains('--listen-peer-urls')
|| (text.contains('etcd') && text.matches(r'(^|[\s/])etcd(\s|$)')))
{{- end }}
