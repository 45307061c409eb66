//! A running etcd StatefulSet, and the faults that can befall it.

use std::net::TcpListener;
use std::ops::Deref;

use serde_json::{Value, json};

use super::kubelet::Slot;
use super::{Etcdctl, Layout, Sandbox};
use crate::command::Signal;
use crate::members::Members;
use crate::namespace::Namespace;
use crate::statefulset::EtcdStatefulSet;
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

impl EtcdStatefulSet for EtcdSet {
    fn namespace(&self) -> &Namespace {
        &self.sandbox
    }

    fn name(&self) -> &str {
        &self.name
    }

    #[track_caller]
    fn members(&self) -> Members {
        self.ctl.members()
    }
}

impl EtcdSet {
    /// A plain, healthy, guarded `sts/etcd`.
    #[track_caller]
    pub fn of(replicas: u8) -> Self {
        Layout::of(replicas).start()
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

    /// From now on the member is killed under a limit of less than this.
    pub fn need_memory(&self, ordinal: u8, mebibytes: u32) {
        self.slot(ordinal, |slot| slot.memory_needed = mebibytes);
    }

    /// From now on the members' files follow their Secrets.
    pub fn update_files(&self) {
        (0..self.replicas()).for_each(|ordinal| self.slot(ordinal, |slot| slot.updates_files = true));
    }

    /// Crashes the member, edits its database file, and lets it start again.
    #[track_caller]
    pub fn edit_database(&self, ordinal: u8, edit: impl FnOnce(&mut Vec<u8>)) {
        self.crash(ordinal);
        let path = self.slot(ordinal, |slot| slot.data[0].join("data/member/snap/db"));
        let mut bytes = std::fs::read(&path).expect("a database");
        edit(&mut bytes);
        std::fs::write(path, bytes).expect("it is written");
        self.revive(ordinal);
    }

    /// Undoes a crash, hold, freeze or stopped kubelet.
    pub fn revive(&self, ordinal: u8) {
        self.slot(ordinal, |slot| (slot.held, slot.unattended) = (false, false));
        self.signal(ordinal, Signal::Continue);
    }

    /// Crashes the member and empties its volume. The PVC stays the same.
    #[track_caller]
    pub fn wipe(&self, ordinal: u8) {
        self.crash(ordinal);
        for dir in self.slot(ordinal, |slot| slot.data.clone()) {
            std::fs::remove_dir_all(dir).expect("the data is removed");
        }
    }

    /// Crashes the member and gives it a new Pod on a new, empty PVC.
    #[track_caller]
    pub fn lose_pvc(&self, ordinal: u8) {
        self.crash(ordinal);
        let name = self.pod_name(ordinal);
        let pvc = format!("persistentvolumeclaims/data-{name}");
        let old = self.get(&pvc)["metadata"]["uid"].take();
        self.behind_the_guards_back(|| {
            _ = self.kubectl(&format!("delete --wait=false {pvc} pods/{name}")).succeeds()
        });
        eventually("the Pod has a new PVC", || {
            // The StatefulSet controller makes a missing PVC only when something wakes it.
            let nudge = json!({"metadata": {"annotations": {"loopback.test/nudge": jiff::Timestamp::now()}}});
            self.api().update(&self.manifest, &nudge);
            self.find(&pvc)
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

    fn signal(&self, ordinal: u8, signal: Signal) {
        self.slot(ordinal, |slot| slot.process.iter_mut().for_each(|process| process.signal(signal)));
    }

    fn slot<T>(&self, ordinal: u8, act: impl FnOnce(&mut Slot) -> T) -> T {
        self.level.kubelet.with_slot(&self.namespace, &self.pod_name(ordinal), act)
    }
}
