{{- $name := include "etcd-guard.name" . }}
{{- if include "etcd-guard.selfManaged" . }}
# The webhook fills this in. It is part of the release so that uninstalling removes it.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-tls
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "etcd-guard.labels" . | nindent 4 }}
type: Opaque
{{- else if .Values.certificates.certManager.enabled }}
{{- $issuer := .Values.certificates.certManager.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "etcd-guard.metadata" . | nindent 2 }}
spec:
  secretName: {{ $name }}-cert-manager
  dnsNames: [{{ include "etcd-guard.host" . }}]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ $issuer | default (dict "name" $name) | toJson }}
{{- if not $issuer }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "etcd-guard.metadata" . | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
# A lasting CA with a fixed key: the caBundle then stays good while Pods pick up a renewal.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-ca
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "etcd-guard.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: etcd-guard CA
  duration: 87600h
  secretName: {{ $name }}-ca
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-ca
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "etcd-guard.labels" . | nindent 4 }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
