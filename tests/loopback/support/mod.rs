//! The words and shapes that the programs promise, and what several topics share.

pub mod cluster_api;

use std::time::Duration;

use etcd_guard_tests::command::Output;
use etcd_guard_tests::loopback::{EtcdSet, Reply, Sandbox};
use serde::Deserialize;
use serde_json::{Value, json};

pub const ONE_OF_THREE: &str = "would lose quorum: 1 of 3 voters would remain, and 2 are needed.";
pub const LOSES_QUORUM: &str = "would lose quorum";
pub const LAST_MEMBER: &str = "would lose its last member";
pub const FEW_COPIES: &str =
    "would keep too few copies of its data: 1 of 3 would remain intact, and 2 are needed.";
pub const LAST_COPY: &str = "would lose the last intact copy of its data.";
pub const SOLE_RESTART: &str = "has one member, and is unavailable while it restarts";
pub const BLIND: &str = "Judged blind";

/// "Within seconds", on a busy machine.
pub const PROMPTLY: Duration = Duration::from_secs(20);

/// What `status -o json` prints.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub quorum: bool,
    pub voters: u8,
    pub healthy_voters: u8,
    pub fault_tolerance: u8,
    pub members: Vec<MemberStatus>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Deserialize)]
pub struct MemberStatus {
    pub id: String,
    pub name: String,
    pub learner: bool,
    pub leader: bool,
    pub health: String,
}

#[derive(Debug, Deserialize)]
pub struct Finding {
    pub code: String,
    pub message: String,
    pub fix: Option<String>,
}

impl Status {
    /// Asks about the namespace's only etcd.
    #[track_caller]
    pub fn of(sandbox: &Sandbox, exit_code: i32) -> Self {
        Self::from(sandbox.plugin("status -o json").exits(exit_code))
    }

    #[track_caller]
    pub fn from(output: &Output) -> Self {
        serde_json::from_value(output.json()).unwrap_or_else(|error| panic!("{error}: {output:?}"))
    }

    #[track_caller]
    pub fn counts(&self, healthy: u8, voters: u8) -> &Self {
        assert_eq!((self.healthy_voters, self.voters), (healthy, voters), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn member(&self, name: &str) -> &MemberStatus {
        let found = self.members.iter().find(|member| member.name == name);
        found.unwrap_or_else(|| panic!("no member {name} in {self:#?}"))
    }

    #[track_caller]
    pub fn finding(&self, code: &str) -> &Finding {
        let found = self.findings.iter().find(|finding| finding.code == code);
        found.unwrap_or_else(|| panic!("no finding {code} in {self:#?}"))
    }
}

#[track_caller]
pub fn assert_admitted(reply: &Reply) {
    assert!(reply.ok(), "{reply:?}");
}

#[track_caller]
pub fn assert_denied(reply: &Reply, code: u16, reason: &str) {
    assert!(reply.code == code && reply.text.contains(reason), "expected {code} and {reason:?} in {reply:?}");
}

/// Runs the plugin, which must refuse with `reason` and leave everything as it was.
#[track_caller]
pub fn assert_refused(etcd: &EtcdSet, line: &str, reason: &str) {
    let before = etcd.snapshot();
    let output = etcd.plugin(line);
    assert!(output.exits(3).stderr.contains(reason), "expected {reason:?} on stderr of {output:?}");
    assert_eq!(etcd.snapshot(), before, "{output:?}");
}

pub fn pod_names(count: u8) -> Vec<String> {
    (0..count).map(|ordinal| format!("etcd-{ordinal}")).collect()
}

pub fn incarnations(etcd: &EtcdSet, ordinals: impl IntoIterator<Item = u8>) -> Vec<Value> {
    ordinals.into_iter().map(|ordinal| etcd.incarnation(ordinal)).collect()
}

/// A StatefulSet of two Pods with this one container, which runs no process.
pub fn idle_set(name: &str, container: &Value) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name},
        "spec": {
            "replicas": 2,
            "serviceName": name,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}},
        },
    })
}
