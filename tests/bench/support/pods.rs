//! Pods on the lab to delete: one of etcd's, and others that have nothing to do with it.

use std::time::{Duration, Instant};

use etcd_guard_tests::api::{Api, Reply};
use etcd_guard_tests::lab::Lab;
use etcd_guard_tests::wait::eventually;
use serde_json::{Value, json};

use super::sampling::Side;

pub const GUARDED: &str = "etcd-0";
/// It belongs to no StatefulSet, so the API server does not even evaluate the chart's conditions for it.
pub const UNGUARDED: &str = "bystander";

pub struct Pods {
    pub api: Api,
    collection: String,
}

impl Pods {
    /// Starts the unguarded Pod, unless it runs already.
    pub fn prepare(lab: &Lab) -> Self {
        let collection = format!("/api/v1/namespaces/{}/pods", lab.namespace);
        let pods = Self { api: Api::from_kubeconfig(), collection };
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": UNGUARDED}, "spec": idle_spec()});
        lab.kubectl_command("apply -f -").stdin(pod.to_string()).run().succeeds();
        pods.wait_until_running(UNGUARDED);
        pods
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
    pub fn time_delete(&self, side: Side) -> Result<Duration, Reply> {
        let name = match side {
            Side::Baseline => UNGUARDED,
            Side::Ours => GUARDED,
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
