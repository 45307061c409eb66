{{- if .Values.leasePolicy }}
{{- $name := include "etcd-guard.name" . }}
# RBAC cannot grant a prefix, and other Leases decide leader elections and the health of Nodes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-leases
  labels:
    {{- include "etcd-guard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], resources: [leases], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: etcd-guard
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  validations:
    - expression: "(object != null ? object : oldObject).metadata.name.startsWith('etcd-guard-')"
      message: etcd-guard may write only Leases whose names start with etcd-guard-
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-leases
  labels:
    {{- include "etcd-guard.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-leases
  validationActions: [Deny]
{{- end }}
