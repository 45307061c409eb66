# Mutual TLS for clients and peers, auth on, and an image with no shell. OrderedReady, a Service that hides unready Pods,
# data at the top of its volume, and PVCs that go with a scale-down.
apiVersion: v1
kind: Service
metadata: {name: etcd}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: etcd, app.kubernetes.io/instance: etcd}
  ports: [{name: client, port: 2379}, {name: peer, port: 2380}, {name: metrics, port: 2381}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: etcd
  labels: {app.kubernetes.io/name: etcd, app.kubernetes.io/instance: etcd, app.kubernetes.io/managed-by: Helm}
spec:
  serviceName: etcd
  replicas: 3
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector: {matchLabels: {app.kubernetes.io/name: etcd, app.kubernetes.io/instance: etcd}}
  template:
    metadata: {labels: {app.kubernetes.io/name: etcd, app.kubernetes.io/instance: etcd}}
    spec:
      containers:
        - name: etcd
          image: lab.test/etcd:3.5.16-bare
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          command:
            - etcd
            - --name=$(POD_NAME)
            - --data-dir=/var/run/etcd
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --advertise-client-urls=https://$(POD_NAME).etcd.$(POD_NAMESPACE).svc.cluster.local:2379
            - --initial-advertise-peer-urls=https://$(POD_NAME).etcd.$(POD_NAMESPACE).svc.cluster.local:2380
            - --initial-cluster=etcd-0=https://etcd-0.etcd.$(POD_NAMESPACE).svc.cluster.local:2380,etcd-1=https://etcd-1.etcd.$(POD_NAMESPACE).svc.cluster.local:2380,etcd-2=https://etcd-2.etcd.$(POD_NAMESPACE).svc.cluster.local:2380
            - --initial-cluster-state=new
            - --initial-cluster-token=hardened
            - --client-cert-auth=true
            - --trusted-ca-file=/etc/etcd/pki/ca.crt
            - --cert-file=/etc/etcd/pki/server.pem
            - --key-file=/etc/etcd/pki/server-key.pem
            - --peer-client-cert-auth=true
            - --peer-trusted-ca-file=/etc/etcd/pki/ca.crt
            - --peer-cert-file=/etc/etcd/pki/peer.pem
            - --peer-key-file=/etc/etcd/pki/peer-key.pem
          ports: [{name: client, containerPort: 2379}, {name: peer, containerPort: 2380}, {name: metrics, containerPort: 2381}]
          livenessProbe:
            httpGet: {path: "/health?serializable=true", port: 2381}
            initialDelaySeconds: 10
            timeoutSeconds: 15
            failureThreshold: 8
          volumeMounts: [{name: data, mountPath: /var/run/etcd}, {name: certs, mountPath: /etc/etcd/pki}, {name: root, mountPath: /etc/etcd/root}]
      volumes: [{name: certs, secret: {secretName: etcd-certs}}, {name: root, secret: {secretName: etcd-root-client-certs}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
