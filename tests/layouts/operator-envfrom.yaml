# Like the StatefulSet of etcd-io's operator, without its owner: the member list comes from a ConfigMap through envFrom,
# there are no probes, and no name or label says etcd. Added here: another container name, other ports, and ordinals from 1.
apiVersion: v1
kind: ConfigMap
metadata: {name: store-state}
data:
  ETCD_DATA_DIR: /var/lib/etcd
  ETCD_INITIAL_CLUSTER: store-1=http://store-1.store.__NAMESPACE__.svc.cluster.local:12380,store-2=http://store-2.store.__NAMESPACE__.svc.cluster.local:12380,store-3=http://store-3.store.__NAMESPACE__.svc.cluster.local:12380
  ETCD_INITIAL_CLUSTER_STATE: new
---
apiVersion: v1
kind: Service
metadata: {name: store}
spec:
  clusterIP: None
  selector: {app: store, controller: store}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  serviceName: store
  replicas: 3
  ordinals: {start: 1}
  selector: {matchLabels: {app: store, controller: store}}
  template:
    metadata: {labels: {app: store, controller: store}}
    spec:
      containers:
        - name: member
          image: lab.test/etcd:3.5.16
          envFrom: [{configMapRef: {name: store-state}}]
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          command: [/usr/local/bin/etcd]
          args:
            - --name=$(POD_NAME)
            - --listen-client-urls=http://0.0.0.0:12379
            - --listen-peer-urls=http://0.0.0.0:12380
            - --advertise-client-urls=http://$(POD_NAME).store.$(POD_NAMESPACE).svc.cluster.local:12379
            - --initial-advertise-peer-urls=http://$(POD_NAME).store.$(POD_NAMESPACE).svc.cluster.local:12380
          ports: [{name: client, containerPort: 12379}, {name: peer, containerPort: 12380}]
          volumeMounts: [{name: data, mountPath: /var/lib/etcd}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
