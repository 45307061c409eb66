{{- $name := include "etcd-guard.name" . }}
{{- if and .Values.webhook.caBundle (not .Values.webhook.url) }}
{{- fail "webhook.caBundle is for a webhook outside the cluster; set webhook.url too, or leave it empty" }}
{{- end }}
{{- if and .Values.webhook.url .Values.certificates.certManager.enabled }}
{{- fail "cert-manager cannot serve a webhook outside the cluster; unset webhook.url, or use webhook.caBundle" }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "etcd-guard.labels" . | nindent 4 }}
  {{- $annotations := deepCopy (.Values.webhook.annotations | default dict) }}
  {{- if .Values.certificates.certManager.enabled }}
  {{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s" .Release.Namespace $name) }}
  {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
{{- range $entry := include "etcd-guard.entries" . | fromYamlArray }}
{{- range $required := ternary (list true false) (list false) (hasKey $entry "required") }}
{{- $closed := and $required (eq $.Values.mode "enforce") }}
{{- $path := ternary "/validate" "/validate/optional" $closed }}
  - name: {{ $entry.name }}{{ if not $required }}.optional{{ end }}.etcd-guard.io
    admissionReviewVersions: [v1]
    failurePolicy: {{ ternary "Fail" "Ignore" $closed }}
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
    {{- /* Naming no caBundle leaves the field to whoever fills it in, through any upgrade or sync. */}}
    clientConfig:
      {{- with $.Values.webhook.caBundle }}
      caBundle: {{ quote . }}
      {{- end }}
      {{- with $.Values.webhook.url }}
      url: {{ print (trimSuffix "/" .) $path | quote }}
      {{- else }}
      service:
        name: {{ $name }}
        namespace: {{ quote $.Release.Namespace }}
        path: {{ $path }}
        port: 443
      {{- end }}
    rules:
      - {{ merge (dict "scope" "*") $entry.rule | toYaml | nindent 8 | trim }}
    namespaceSelector:
      matchExpressions:
        - {key: etcd-guard.io/guard, operator: NotIn, values: ["false"]}
        {{- with $.Values.namespaces }}
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
    {{- with $entry.label }}
    objectSelector:
      matchExpressions:
        - {key: {{ . }}, operator: Exists}
    {{- end }}
    {{- with $entry.labels }}
    objectSelector:
      matchLabels: {{ toJson . }}
    {{- end }}
    matchConditions:
      - name: not-teardown
        expression: >-
          !(request.userInfo.username in [
          'system:serviceaccount:kube-system:generic-garbage-collector',
          'system:serviceaccount:kube-system:namespace-controller'])
      {{- /* A selector would also match the update that adds the label, and fail it while we are down. */}}
      - name: not-opted-out
        expression: >-
          (object != null ? object : oldObject).?metadata.?labels[?'etcd-guard.io/guard'].orValue('') != 'false'
      {{- range $condition, $expression := $entry.when }}
      - name: {{ $condition }}
        expression: >-
          {{ $expression }}
      {{- end }}
      {{- with $entry.required }}
      - name: {{ ternary "required" "optional" $required }}
        expression: >-
          {{ ternary . (printf "!(%s)" .) $required }}
      {{- end }}
{{- end }}
{{- end }}
