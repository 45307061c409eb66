{{- if not .Values.webhook.url }}
apiVersion: v1
kind: Service
metadata:
  {{- include "etcd-guard.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "etcd-guard.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
{{- end }}
