{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "etcd-guard.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "etcd-guard.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- range $port, $peers := dict "https" .Values.networkPolicy.reviewsFrom "admin" .Values.networkPolicy.metricsFrom }}
    - ports: [{port: {{ $port }}, protocol: TCP}]
      {{- with $peers }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  # Members and workload clusters can be at any address and port.
  egress: [{}]
{{- end }}
