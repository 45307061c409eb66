//! A Cluster API cluster named `workload`, on real members. Tests simulate the controllers' steps.

use serde_json::{Value, json};

use super::{ClusterApi, Hosts, Sandbox, owned_by};
use crate::command::Output;
use crate::wait::eventually;

pub const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup";
const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

pub struct Workload {
    pub hosts: Hosts,
    pub cluster: Value,
    /// The KubeadmControlPlane or the EtcdadmCluster.
    pub owner: Value,
    version: ClusterApi,
}

impl Workload {
    /// Members are named after their Nodes, as kubeadm has it.
    pub fn kubeadm(size: u8) -> Self {
        Self::kubeadm_on(Hosts::named(Sandbox::guarded(), size, Sandbox::node), size, ClusterApi::V1beta2)
    }

    /// The workload cluster's API server is the management cluster's own.
    pub fn kubeadm_on(hosts: Hosts, size: u8, version: ClusterApi) -> Self {
        let mut workload = Self::new(hosts, version);
        let template =
            json!({"infrastructureRef": workload.reference(INFRASTRUCTURE, "DevMachineTemplate", "small")});
        let (template, mut status) = match version {
            ClusterApi::V1beta1 => (template, json!({"initialized": true})),
            ClusterApi::V1beta2 => {
                (json!({"spec": template}), json!({"initialization": {"controlPlaneInitialized": true}}))
            }
        };
        status["replicas"] = size.into();
        let config = json!({"format": "cloud-config"});
        workload.owner = workload.hosts.create(json!({
            "apiVersion": workload.api_version("controlplane.cluster.x-k8s.io"),
            "kind": "KubeadmControlPlane",
            "metadata": workload.metadata("workload-cp", &workload.cluster),
            "spec": {"replicas": size, "version": "v1.34.0", "machineTemplate": template, "kubeadmConfigSpec": config},
            "status": status,
        }));
        let hosts = &workload.hosts;
        hosts.secret("workload-kubeconfig", json!({"value": hosts.level.kubeconfig().to_string()}));
        hosts.secret(
            "workload-etcd",
            json!({"tls.crt": hosts.authority.cert(), "tls.key": hosts.authority.key()}),
        );
        (0..size).for_each(|ordinal| workload.add_machine(ordinal));
        workload
    }

    pub fn etcdadm(size: u8) -> Self {
        let mut workload = Self::new(Hosts::start(Sandbox::guarded(), size), ClusterApi::V1beta2);
        let hosts = &workload.hosts;
        let endpoints: Vec<_> = (0..size).map(|ordinal| hosts.ctl.endpoint(ordinal)).collect();
        workload.owner = hosts.create(json!({
            "apiVersion": "etcdcluster.cluster.x-k8s.io/v1beta1",
            "kind": "EtcdadmCluster",
            "metadata": workload.metadata("workload-etcd", &workload.cluster),
            "spec": {"replicas": size, "infrastructureTemplate": {"kind": "DevMachineTemplate", "name": "small"}},
            "status": {"initialized": true, "ready": true, "creationComplete": true, "endpoints": endpoints.join(",")},
        }));
        let (authority, client) = (&hosts.authority, hosts.authority.client("apiserver"));
        hosts.secret(
            "workload-managed-etcd",
            json!({"tls.crt": authority.cert(), "tls.key": authority.key()}),
        );
        hosts.secret("workload-etcd", json!({"tls.crt": authority.cert()}));
        hosts
            .secret("workload-apiserver-etcd-client", json!({"tls.crt": client.cert, "tls.key": client.key}));
        (0..size).for_each(|ordinal| workload.add_machine(ordinal));
        workload
    }

    fn new(hosts: Hosts, version: ClusterApi) -> Self {
        let mut workload = Self { hosts, version, cluster: Value::Null, owner: Value::Null };
        let control_plane =
            workload.reference("controlplane.cluster.x-k8s.io", "KubeadmControlPlane", "workload-cp");
        workload.cluster = workload.hosts.create(json!({
            "apiVersion": workload.api_version("cluster.x-k8s.io"),
            "kind": "Cluster",
            "metadata": {"name": "workload", "finalizers": ["loopback.test/controller"]},
            "spec": {"controlPlaneRef": control_plane},
        }));
        workload
    }

    /// `machine-N`, for the member with that ordinal.
    pub fn add_machine(&self, ordinal: u8) {
        let mut machine = self.unprovisioned_machine(ordinal);
        let addresses = json!([{"type": "InternalIP", "address": self.hosts.address(ordinal)}]);
        let healthy = |kind| json!({"type": kind, "status": "True", "reason": "Fine", "message": "fine", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        machine["status"] =
            json!({"phase": "Running", "addresses": addresses, "conditions": [healthy("Ready")]});
        if self.is_kubeadm() {
            self.hosts.mirror(ordinal);
            machine["status"]["nodeRef"] = json!({"name": self.hosts.node(ordinal)});
            machine["status"]["conditions"] =
                ["Ready", "EtcdPodHealthy", "EtcdMemberHealthy"].map(healthy).into();
        } else {
            machine["metadata"]["labels"]["cluster.x-k8s.io/etcd-ready"] = "true".into();
        }
        self.hosts.create(machine);
    }

    /// The manifest of a Machine that has no address or Node yet.
    pub fn unprovisioned_machine(&self, ordinal: u8) -> Value {
        let name = format!("machine-{ordinal}");
        let mut metadata = self.metadata(&name, &self.owner);
        if self.is_kubeadm() {
            metadata["labels"]["cluster.x-k8s.io/control-plane"] = "".into();
            metadata["labels"]["cluster.x-k8s.io/control-plane-name"] = "workload-cp".into();
            metadata["annotations"] = json!({HOOK: ""});
        } else {
            metadata["labels"]["cluster.x-k8s.io/etcd-cluster"] = "workload-etcd".into();
        }
        json!({
            "apiVersion": self.api_version("cluster.x-k8s.io"),
            "kind": "Machine",
            "metadata": metadata,
            "spec": {
                "clusterName": "workload",
                "bootstrap": {"dataSecretName": name},
                "infrastructureRef": self.reference(INFRASTRUCTURE, "DevMachine", &name),
            },
        })
    }

    /// Null once it is gone.
    pub fn machine(&self, ordinal: u8) -> Value {
        let version = self.api_version("cluster.x-k8s.io");
        let path = format!("/apis/{version}/namespaces/{}/machines/machine-{ordinal}", self.hosts.namespace);
        self.hosts.api().get(&path).unwrap_or_default()
    }

    #[track_caller]
    pub fn edit_machine(&self, ordinal: u8, change: &Value) {
        self.hosts.api().update(&self.machine(ordinal), change);
    }

    pub fn is_deleting(&self, ordinal: u8) -> bool {
        self.machine(ordinal)["metadata"]["deletionTimestamp"].is_string()
    }

    #[track_caller]
    pub fn delete_machine(&self, ordinal: u8) -> Output {
        self.hosts.kubectl(&format!("delete machines.cluster.x-k8s.io/machine-{ordinal} --wait=false"))
    }

    /// What follows a control-plane Machine's DELETE: the hook removes the member, then the VM and the Node go.
    #[track_caller]
    pub fn finish_deletion(&mut self, ordinal: u8) {
        self.hosts.ctl.remove(ordinal);
        self.hosts.kill(ordinal);
        self.hosts.kubectl(&format!("delete node {}", self.hosts.node(ordinal))).succeeds();
        self.release(ordinal);
    }

    /// Lets a Machine that is being deleted go.
    #[track_caller]
    pub fn release(&self, ordinal: u8) {
        self.edit_machine(ordinal, &json!({"metadata": {"finalizers": null, "annotations": null}}));
        eventually("the Machine is gone", || self.machine(ordinal).is_null());
    }

    pub fn replicas(&self) -> Value {
        self.hosts.api().refresh(&self.owner).unwrap()["spec"]["replicas"].take()
    }

    fn is_kubeadm(&self) -> bool {
        self.owner["kind"] == "KubeadmControlPlane"
    }

    fn metadata(&self, name: &str, owner: &Value) -> Value {
        json!({
            "name": name,
            "labels": {CLUSTER_NAME: "workload"},
            "finalizers": ["loopback.test/controller"],
            "ownerReferences": owned_by(owner),
        })
    }

    fn api_version(&self, group: &str) -> String {
        format!("{group}/{}", if self.version == ClusterApi::V1beta1 { "v1beta1" } else { "v1beta2" })
    }

    fn reference(&self, group: &str, kind: &str, name: &str) -> Value {
        match self.version {
            ClusterApi::V1beta1 => json!({"apiVersion": self.api_version(group), "kind": kind, "name": name}),
            ClusterApi::V1beta2 => json!({"apiGroup": group, "kind": kind, "name": name}),
        }
    }
}
