# One etcd in three StatefulSets of one member each. __ZONE__ stands for each one's name.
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
metadata: {name: __ZONE__, labels: {app: etcd, zone: __ZONE__}}
spec:
  serviceName: etcd
  replicas: 1
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: etcd, zone: __ZONE__}}
  template:
    metadata: {labels: {app: etcd, zone: __ZONE__}}
    spec:
      containers:
        - name: etcd
          image: lab.test/etcd:3.5.16
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NS, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          command:
            - etcd
            - --name=$(POD)
            - --data-dir=/data/etcd
            - --listen-client-urls=http://0.0.0.0:2379
            - --listen-peer-urls=http://0.0.0.0:2380
            - --advertise-client-urls=http://$(POD).etcd.$(NS).svc.cluster.local:2379
            - --initial-advertise-peer-urls=http://$(POD).etcd.$(NS).svc.cluster.local:2380
            - --initial-cluster=east-0=http://east-0.etcd.$(NS).svc.cluster.local:2380,north-0=http://north-0.etcd.$(NS).svc.cluster.local:2380,west-0=http://west-0.etcd.$(NS).svc.cluster.local:2380
            - --initial-cluster-state=new
          ports: [{name: client, containerPort: 2379}, {name: peer, containerPort: 2380}]
          readinessProbe: {httpGet: {path: /health, port: client}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
