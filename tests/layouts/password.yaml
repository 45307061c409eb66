# etcd 3.5.30 with a root password. As in 3.6, even its status takes a login.
apiVersion: v1
kind: Service
metadata: {name: etcd}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: etcd}
  ports: [{name: client, port: 2379}, {name: peer, port: 2380}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: etcd, labels: {app: etcd}}
spec:
  serviceName: etcd
  replicas: 3
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: etcd}}
  template:
    metadata: {labels: {app: etcd}}
    spec:
      containers:
        - name: etcd
          image: lab.test/etcd:3.5.30
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NS, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: ETCD_ROOT_PASSWORD, valueFrom: {secretKeyRef: {name: etcd, key: password}}}
          command:
            - etcd
            - --name=$(POD)
            - --data-dir=/data/etcd
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --advertise-client-urls=http://$(POD).etcd.$(NS).svc.cluster.local:2379
            - --initial-advertise-peer-urls=http://$(POD).etcd.$(NS).svc.cluster.local:2380
            - --initial-cluster=etcd-0=http://etcd-0.etcd.$(NS).svc.cluster.local:2380,etcd-1=http://etcd-1.etcd.$(NS).svc.cluster.local:2380,etcd-2=http://etcd-2.etcd.$(NS).svc.cluster.local:2380
            - --initial-cluster-state=new
            - --bcrypt-cost=4
          ports: [{name: client, containerPort: 2379}, {name: peer, containerPort: 2380}]
          readinessProbe: {httpGet: {path: /health, port: client}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
