# Like the kamaji-etcd chart: OrderedReady, no readiness probe, mutual TLS for clients and for peers, and auth on.
# The root user's certificate is in a Secret that the pod does not mount.
# The certificates lack localhost. The Service hides unready Pods, which with peer TLS keeps a seed Pod out.
apiVersion: v1
kind: Service
metadata: {name: kamaji-etcd}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: kamaji-etcd, app.kubernetes.io/instance: kamaji-etcd}
  ports: [{name: client, port: 2379}, {name: peer, port: 2380}, {name: metrics, port: 2381}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kamaji-etcd
  labels: {app.kubernetes.io/name: kamaji-etcd, app.kubernetes.io/instance: kamaji-etcd, app.kubernetes.io/managed-by: Helm}
spec:
  serviceName: kamaji-etcd
  replicas: 3
  selector: {matchLabels: {app.kubernetes.io/name: kamaji-etcd, app.kubernetes.io/instance: kamaji-etcd}}
  template:
    metadata: {labels: {app.kubernetes.io/name: kamaji-etcd, app.kubernetes.io/instance: kamaji-etcd}}
    spec:
      containers:
        - name: etcd
          image: lab.test/etcd:3.5.16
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
            - --advertise-client-urls=https://$(POD_NAME).kamaji-etcd.$(POD_NAMESPACE).svc.cluster.local:2379
            - --initial-advertise-peer-urls=https://$(POD_NAME).kamaji-etcd.$(POD_NAMESPACE).svc.cluster.local:2380
            - --initial-cluster=kamaji-etcd-0=https://kamaji-etcd-0.kamaji-etcd.$(POD_NAMESPACE).svc.cluster.local:2380,kamaji-etcd-1=https://kamaji-etcd-1.kamaji-etcd.$(POD_NAMESPACE).svc.cluster.local:2380,kamaji-etcd-2=https://kamaji-etcd-2.kamaji-etcd.$(POD_NAMESPACE).svc.cluster.local:2380
            - --initial-cluster-state=new
            - --initial-cluster-token=kamaji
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
          volumeMounts: [{name: data, mountPath: /var/run/etcd}, {name: certs, mountPath: /etc/etcd/pki}]
      volumes: [{name: certs, secret: {secretName: kamaji-etcd-certs}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
