//! Pods on the lab to delete: one of etcd's, and others that have nothing to do with it.

use std::time::{Duration, Instant};

use etcd_guard_tests::api::{Api, Reply, name_of};
use etcd_guard_tests::lab::Lab;
use etcd_guard_tests::wait::eventually;
use serde_json::{Value, json};

use super::sampling::Side;

pub const GUARDED: &str = "etcd-0";
/// It belongs to no StatefulSet, so the API server does not even evaluate the chart's conditions for it.
pub const UNGUARDED: &str = "bystander";

/// The API server sends its deletes to the webhook, which needs no read to admit them: its name has no ordinal.
pub const LOOKALIKE: &str = "lookalike";

pub struct Pods {
    pub api: Api,
    collection: String,
}

impl Pods {
    /// Starts the unguarded Pod, unless it runs already.
    pub fn prepare(lab: &Lab) -> Self {
        let collection = format!("/api/v1/namespaces/{}/pods", lab.namespace);
        let pods = Self { api: Api::from_kubeconfig(), collection };
        pods.start(lab, &json!({"name": UNGUARDED}), &idle_spec());
        pods
    }

    /// The least that any webhook costs: the API server's conditions, and one call.
    pub fn add_lookalike(&self, lab: &Lab) {
        let (labels, mut spec) = (json!({"statefulset.kubernetes.io/pod-name": LOOKALIKE}), idle_spec());
        spec["containers"][0]["name"] = "etcd".into();
        self.start(lab, &json!({"name": LOOKALIKE, "labels": labels}), &spec);
    }

    fn start(&self, lab: &Lab, metadata: &Value, spec: &Value) {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        lab.kubectl_command("apply -f -").stdin(pod.to_string()).run().succeeds();
        self.wait_until_running(name_of(&pod));
    }

    #[track_caller]
    pub fn wait_until_running(&self, name: &str) {
        let is_running = |pod: Value| pod["status"]["phase"] == "Running";
        eventually(&format!("{name} runs"), || self.api.get(&self.path(name)).is_some_and(is_running));
    }

    pub fn dry_run_delete(&self, name: &str) -> Reply {
        self.api.send("DELETE", &format!("{}?dryRun=All", self.path(name)), "")
    }

    /// The time that a dry-run delete of that side's Pod took, or the refusal.
    pub fn time_delete(&self, side: Side, ours: &str) -> Result<Duration, Reply> {
        let name = match side {
            Side::Baseline => UNGUARDED,
            Side::Ours => ours,
        };
        self.time(name, "?dryRun=All")
    }

    pub fn time(&self, name: &str, query: &str) -> Result<Duration, Reply> {
        let started = Instant::now();
        let reply = self.api.send("DELETE", &format!("{}{query}", self.path(name)), "");
        if reply.ok() { Ok(started.elapsed()) } else { Err(reply) }
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.collection)
    }
}

/// With no grace period at all, a delete would take a shorter way through the API server than etcd's does.
pub fn idle_spec() -> Value {
    json!({"containers": [{"name": "idle", "image": "lab.test/pause:1"}], "terminationGracePeriodSeconds": 1})
}
