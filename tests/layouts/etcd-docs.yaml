# Like the example in etcd's documentation: flags in args, built from variables, one of them from a pod annotation.
# Peer URLs have no namespace, and the probes are on 8080. Added here: a sidecar that comes first and only looks like etcd.
apiVersion: v1
kind: Service
metadata: {name: etcd}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: etcd}
  ports: [{name: etcd-client, port: 2379}, {name: etcd-server, port: 2380}, {name: etcd-metrics, port: 8080}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: etcd}
spec:
  serviceName: etcd
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: etcd}}
  template:
    metadata: {labels: {app: etcd}, annotations: {serviceName: etcd}}
    spec:
      containers:
        - name: etcd-backup
          image: lab.test/etcd:3.5.16
          env: [{name: ETCDCTL_ENDPOINTS, value: "http://127.0.0.1:2379"}]
          command: [/bin/sh, -c, "trap exit TERM; while :; do sleep 3600 & wait; etcdctl snapshot save /tmp/backup.db; done"]
        - name: etcd
          image: lab.test/etcd:3.5.16
          env:
            - {name: HOSTNAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: SERVICE_NAME, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['serviceName']"}}}
            - {name: URI_SCHEME, value: http}
            - {name: ETCDCTL_ENDPOINTS, value: "$(HOSTNAME).$(SERVICE_NAME):2379"}
          command: [/usr/local/bin/etcd]
          args:
            - --name=$(HOSTNAME)
            - --data-dir=/data
            - --wal-dir=/data/wal
            - --listen-client-urls=$(URI_SCHEME)://0.0.0.0:2379
            - --listen-peer-urls=$(URI_SCHEME)://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:8080
            - --advertise-client-urls=$(URI_SCHEME)://$(HOSTNAME).$(SERVICE_NAME):2379
            - --initial-advertise-peer-urls=$(URI_SCHEME)://$(HOSTNAME).$(SERVICE_NAME):2380
            - --initial-cluster=etcd-0=$(URI_SCHEME)://etcd-0.$(SERVICE_NAME):2380,etcd-1=$(URI_SCHEME)://etcd-1.$(SERVICE_NAME):2380,etcd-2=$(URI_SCHEME)://etcd-2.$(SERVICE_NAME):2380
            - --initial-cluster-state=new
            - --initial-cluster-token=etcd-$(SERVICE_NAME)
          ports:
            - {name: etcd-client, containerPort: 2379}
            - {name: etcd-server, containerPort: 2380}
            - {name: etcd-metrics, containerPort: 8080}
          livenessProbe: {httpGet: {path: /livez, port: 8080}, initialDelaySeconds: 15, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: 8080}, periodSeconds: 2, timeoutSeconds: 5}
          volumeMounts: [{name: etcd-data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: etcd-data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
