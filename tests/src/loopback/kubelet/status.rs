//! What a kubelet says of a Pod.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::container;

pub(super) enum State {
    Creating,
    Running { since: String },
    Exited,
}

/// The history of a Pod's etcd container.
pub(super) struct Report {
    pub(super) state: State,
    pub(super) starts: u32,
    last_state: Value,
    ready: bool,
    ready_changed: String,
    created: String,
}

impl Report {
    pub(super) fn new() -> Self {
        let (state, last_state) = (State::Creating, json!({}));
        Self { state, starts: 0, last_state, ready: false, ready_changed: now(), created: now() }
    }

    pub(super) fn started(&mut self) {
        self.state = State::Running { since: now() };
        self.starts += 1;
    }

    pub(super) fn exited(&mut self, code: i32) {
        if let State::Running { since } = std::mem::replace(&mut self.state, State::Exited) {
            self.last_state =
                json!({"terminated": {"exitCode": code, "startedAt": since, "finishedAt": now()}});
        }
        self.set_ready(false);
    }

    pub(super) fn has_ended(&self, pod: &Pod) -> bool {
        let policy = pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
        matches!(self.state, State::Exited) && policy == Some("Never")
    }

    pub(super) fn was_out_of_memory(&mut self) {
        self.last_state["terminated"]["reason"] = "OOMKilled".into();
    }

    pub(super) fn set_ready(&mut self, ready: bool) {
        if self.ready != ready {
            (self.ready, self.ready_changed) = (ready, now());
        }
    }

    pub(super) fn status(&self, pod: &Pod, address: Ipv4Addr) -> Value {
        let etcd = container::etcd_in(pod);
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        let containers: Vec<_> =
            containers.map(|each| self.container(pod, each, Some(each) == etcd)).collect();
        let ready = if self.ready { "True" } else { "False" };
        let condition =
            |kind, status, since| json!({"type": kind, "status": status, "lastTransitionTime": since});
        let phase = match self.starts {
            0 if etcd.is_some() => "Pending",
            _ if self.has_ended(pod) => "Failed",
            _ => "Running",
        };
        json!({
            "phase": phase,
            "podIP": address,
            "podIPs": [{"ip": address}],
            "startTime": self.created,
            "conditions": [
                condition("PodScheduled", "True", &self.created),
                condition("Initialized", "True", &self.created),
                condition("ContainersReady", ready, &self.ready_changed),
                condition("Ready", ready, &self.ready_changed),
            ],
            "containerStatuses": containers,
        })
    }

    fn container(&self, pod: &Pod, container: &Container, is_etcd: bool) -> Value {
        let state = match &self.state {
            _ if !is_etcd => json!({"running": {"startedAt": self.created}}),
            State::Running { since } => json!({"running": {"startedAt": since}}),
            _ if container::is_broken(container) => json!({"waiting": {"reason": "ImagePullBackOff"}}),
            State::Creating => json!({"waiting": {"reason": "ContainerCreating"}}),
            State::Exited if self.has_ended(pod) => self.last_state.clone(),
            State::Exited => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
        };
        let starts = if is_etcd { self.starts } else { 1 };
        let id = format!("loopback://{}-{}-{starts}", pod.uid().unwrap_or_default(), container.name);
        json!({
            "name": container.name,
            "resources": container.resources,
            "image": container.image,
            "imageID": "",
            "containerID": (starts > 0).then_some(id),
            "restartCount": starts.saturating_sub(1),
            "ready": self.ready || !is_etcd,
            "started": state.get("running").is_some(),
            "state": state,
            "lastState": is_etcd.then_some(&self.last_state),
        })
    }
}

pub(super) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
