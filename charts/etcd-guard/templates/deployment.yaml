{{- if not .Values.webhook.url }}
{{- $name := include "etcd-guard.name" . }}
{{- $selfManaged := include "etcd-guard.selfManaged" . }}
{{- $any := ternary "[::]" "0.0.0.0" .Values.ipv6 }}
{{- $https := (.Values.ports).https | default 8443 | int }}
{{- $admin := (.Values.ports).admin | default 8080 | int }}
{{- if eq $https $admin }}
{{- fail "ports.https and ports.admin are the same; give each its own" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "etcd-guard.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A node has room for one Pod on these ports, and there may be no spare node.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "etcd-guard.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "etcd-guard.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- range $field := list "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- if .Values.openShift }}
        {{- omit .Values.podSecurityContext "runAsUser" "runAsGroup" "fsGroup" | toYaml | nindent 8 }}
        {{- else }}
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "etcd-guard.selector" . | nindent 14 }}
      containers:
        - name: webhook
          image: {{ include "etcd-guard.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [etcd-guard]
          args:
            - {{ printf "--listen=%s:%d" $any $https | quote }}
            - {{ printf "--admin-listen=%s:%d" $any $admin | quote }}
            - --mode={{ .Values.mode }}
            - --log-level={{ .Values.logLevel }}
            {{- if .Values.strict }}
            - --strict
            {{- end }}
            {{- if not .Values.readSecrets }}
            - --no-secrets
            {{- end }}
            {{- if $selfManaged }}
            - --tls-secret={{ $name }}-tls
            - --tls-name={{ include "etcd-guard.host" . }}
            - --tls-lifetime={{ .Values.certificates.lifetime }}
            - --webhook-configuration={{ $name }}
            {{- else }}
            - --tls-dir=/tls
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $https }}}
            - {name: admin, containerPort: {{ $admin }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if not $selfManaged }}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ $name }}-cert-manager}
      {{- end }}
{{- end }}
