{{/*
A release name may be long, hold dots or start with a digit, which a Service name may not.
Up to 46 characters, the names of the Pods keep their usual form.
*/}}
{{- define "etcd-guard.name" -}}
{{- $name := ternary .Release.Name (printf "%s-etcd-guard" .Release.Name) (contains "etcd-guard" .Release.Name) -}}
{{- if regexMatch "^[a-z][-a-z0-9]{0,45}$" $name -}}
{{ $name }}
{{- else -}}
etcd-guard-{{ sha256sum .Release.Name | trunc 8 }}
{{- end -}}
{{- end }}

{{- define "etcd-guard.selector" -}}
app.kubernetes.io/name: etcd-guard
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "etcd-guard.labels" -}}
{{ include "etcd-guard.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a namespaced object that is named after the release. */}}
{{- define "etcd-guard.metadata" -}}
name: {{ include "etcd-guard.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "etcd-guard.labels" . | nindent 2 }}
{{- end }}

{{/* Helm reads a number in a values file as a float, which would print with an exponent. */}}
{{- define "etcd-guard.image" -}}
{{- $tag := .Values.image.tag -}}
{{- $tag = ternary (int64 $tag) $tag (kindIs "float64" $tag) | toString -}}
{{ .Values.image.repository }}:{{ ternary .Chart.AppVersion $tag (has $tag (list "" "<nil>")) }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{- define "etcd-guard.host" -}}
{{ include "etcd-guard.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Not empty if the webhook issues its own certificates. */}}
{{- define "etcd-guard.selfManaged" -}}
{{- if not (or .Values.certificates.certManager.enabled .Values.webhook.caBundle) }}true{{ end -}}
{{- end }}
