{{- if and .Values.podDisruptionBudget (not .Values.webhook.url) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "etcd-guard.metadata" . | nindent 2 }}
spec:
  # Unlike minAvailable, this never holds up a drain for ever when there is one replica.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "etcd-guard.selector" . | nindent 6 }}
{{- end }}
