//! A running etcd StatefulSet, and the faults that can befall it.

use std::net::TcpListener;
use std::ops::Deref;

use serde_json::{Value, json};

use super::kubelet::Slot;
use super::{Etcdctl, Layout, Reply, Sandbox};
use crate::command::Signal;
use crate::wait::eventually;

pub struct EtcdSet {
    pub name: String,
    /// The StatefulSet as it was first applied.
    pub manifest: Value,
    pub ctl: Etcdctl,
    pub(super) sandbox: Sandbox,
}

impl Deref for EtcdSet {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl EtcdSet {
    /// A plain, healthy, guarded `sts/etcd`.
    #[track_caller]
    pub fn of(replicas: u8) -> Self {
        Layout::of(replicas).start()
    }

    #[track_caller]
    pub fn spec(&self) -> Value {
        self.get(&format!("statefulsets/{}", self.name))["spec"].take()
    }

    #[track_caller]
    pub fn replicas(&self) -> u8 {
        serde_json::from_value(self.spec()["replicas"].take()).expect("a number")
    }

    /// Null while there is no such Pod.
    pub fn pod(&self, ordinal: u8) -> Value {
        self.find(&format!("pods/{}", self.pod_name(ordinal))).unwrap_or_default()
    }

    /// Changes whenever that member's Pod or container starts anew.
    pub fn incarnation(&self, ordinal: u8) -> Value {
        self.container_status(ordinal)["containerID"].take()
    }

    /// All that a refused command must leave as it was.
    #[track_caller]
    pub fn snapshot(&self) -> Value {
        let claims = self.get("persistentvolumeclaims");
        let claims = claims["items"].as_array().into_iter().flatten().map(|claim| &claim["metadata"]);
        json!({
            "spec": self.spec(),
            "members": format!("{:?}", self.ctl.members()),
            "pods": (0..self.replicas()).map(|n| self.pod(n)["metadata"]["uid"].take()).collect::<Value>(),
            "claims": claims.map(|claim| json!([claim["uid"], claim["deletionTimestamp"]])).collect::<Value>(),
        })
    }

    pub fn evict(&self, ordinal: u8) -> Reply {
        self.evict_with(ordinal, &json!({}))
    }

    /// As `kubectl drain --dry-run=server` does it: only the body says that it is a dry run.
    pub fn evict_dry_run(&self, ordinal: u8) -> Reply {
        self.evict_with(ordinal, &json!({"dryRun": ["All"]}))
    }

    fn evict_with(&self, ordinal: u8, options: &Value) -> Reply {
        let name = self.pod_name(ordinal);
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options});
        self.api().send("POST", &self.path(&format!("pods/{name}/eviction")), eviction.to_string())
    }

    pub fn delete_pod(&self, ordinal: u8) -> Reply {
        self.api().send("DELETE", &self.path(&format!("pods/{}", self.pod_name(ordinal))), "")
    }

    /// Until every Pod is Ready and its member healthy.
    #[track_caller]
    pub fn wait_until_whole(&self) {
        for ordinal in 0..self.replicas() {
            eventually(&format!("Pod {ordinal} is Ready"), || {
                self.pod(ordinal)["metadata"]["deletionTimestamp"].is_null()
                    && self.container_status(ordinal)["ready"] == true
            });
        }
        self.ctl.wait_until_healthy(0..self.replicas());
    }

    /// Kills the member, and keeps it down until [`Self::revive`], even in a new Pod.
    #[track_caller]
    pub fn crash(&self, ordinal: u8) {
        self.slot(ordinal, |slot| (slot.held, slot.process) = (true, None));
        eventually("the container is reported down", || self.container_status(ordinal)["started"] == false);
    }

    /// Crashes these members, and waits until the others have a leader.
    #[track_caller]
    pub fn crash_minority(&self, ordinals: &[u8]) {
        ordinals.iter().for_each(|&ordinal| self.crash(ordinal));
        self.ctl.wait_until_healthy((0..self.replicas()).filter(|ordinal| !ordinals.contains(ordinal)));
    }

    /// Lets the member run on, but not start again.
    pub fn hold(&self, ordinal: u8) {
        self.slot(ordinal, |slot| slot.held = true);
    }

    /// The process hangs with its connections open.
    pub fn freeze(&self, ordinal: u8) {
        self.signal(ordinal, Signal::Stop);
    }

    pub fn stop_kubelet(&self, ordinal: u8) {
        self.slot(ordinal, |slot| slot.unattended = true);
    }

    /// Undoes a crash, hold, freeze or stopped kubelet.
    pub fn revive(&self, ordinal: u8) {
        self.slot(ordinal, |slot| (slot.held, slot.unattended) = (false, false));
        self.signal(ordinal, Signal::Continue);
    }

    /// Crashes the member and empties its volume. The claim stays the same.
    #[track_caller]
    pub fn wipe(&self, ordinal: u8) {
        self.crash(ordinal);
        for dir in self.slot(ordinal, |slot| slot.data.clone()) {
            std::fs::remove_dir_all(dir).expect("the data is removed");
        }
    }

    /// Crashes the member and gives it a new Pod on a new, empty claim.
    #[track_caller]
    pub fn lose_claim(&self, ordinal: u8) {
        self.crash(ordinal);
        let name = self.pod_name(ordinal);
        let claim = format!("persistentvolumeclaims/data-{name}");
        let old = self.get(&claim)["metadata"]["uid"].take();
        self.behind_the_guards_back(|| {
            _ = self.kubectl(&format!("delete --wait=false {claim} pods/{name}")).succeeds()
        });
        eventually("the Pod has a new claim", || {
            // The StatefulSet controller makes a missing claim only when something wakes it.
            let nudge = json!({"metadata": {"annotations": {"loopback.test/nudge": jiff::Timestamp::now()}}});
            self.api().update(&self.manifest, &nudge);
            self.find(&claim)
                .is_some_and(|new| new["metadata"]["uid"] != old && new["status"]["phase"] == "Bound")
        });
    }

    /// Like a NetworkPolicy: connections to the Pods' addresses go unanswered, while peers and
    /// port-forwards work as before.
    #[track_caller]
    pub fn hide(&self) {
        for ordinal in 0..self.replicas() {
            let address = self.subnet.black_hole(ordinal);
            let listener = TcpListener::bind((address, 2379)).expect("a free address");
            self.slot(ordinal, |slot| slot.black_hole = Some(listener));
            eventually("the Pod is hidden", || self.pod(ordinal)["status"]["podIP"] == address.to_string());
        }
    }

    /// The first port-forward to this member that carries `request` delivers it, and loses the reply.
    pub fn lose_reply_to(&self, ordinal: u8, request: &[u8]) {
        self.slot(ordinal, |slot| slot.last_words = Some(request.to_vec()));
    }

    pub fn has_lost_a_reply(&self, ordinal: u8) -> bool {
        self.slot(ordinal, |slot| slot.last_words.is_none())
    }

    fn pod_name(&self, ordinal: u8) -> String {
        format!("{}-{ordinal}", self.name)
    }

    fn container_status(&self, ordinal: u8) -> Value {
        let pod = self.pod(ordinal);
        let mut statuses = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
        let is_etcd =
            |status: &&Value| status["image"].as_str().is_some_and(|image| image.contains("/etcd:"));
        statuses.find(is_etcd).cloned().unwrap_or_default()
    }

    fn signal(&self, ordinal: u8, signal: Signal) {
        self.slot(ordinal, |slot| slot.process.iter_mut().for_each(|process| process.signal(signal)));
    }

    fn slot<T>(&self, ordinal: u8, act: impl FnOnce(&mut Slot) -> T) -> T {
        self.level.kubelet.with_slot(&self.namespace, &self.pod_name(ordinal), act)
    }
}
