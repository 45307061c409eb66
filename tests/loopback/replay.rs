//! Reviews recorded from a real cluster, sent straight to the webhook and aimed at a live etcd.

use std::collections::BTreeSet;
use std::fs;

use etcd_guard_tests::command::repository;
use etcd_guard_tests::loopback::{EtcdSet, Layout};
use serde_json::{Value, json};

use self::Answer::{Admit, Deny, Warn};
use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Answer {
    Admit,
    Warn(&'static str),
    Deny(u16, &'static str),
}

const NO_QUORUM: Answer = Deny(403, ONE_OF_THREE);

/// The file; the answer when all is well; a member that the request leaves alone; the answer when that is down.
const RECORDINGS: [(&str, Answer, u8, Answer); 21] = [
    ("eviction", Admit, 1, Deny(429, ONE_OF_THREE)),
    ("eviction-dry-run", Admit, 1, Deny(429, ONE_OF_THREE)),
    ("mirror-pod-delete", Admit, 0, Admit),
    ("namespace-delete", Warn("is running in this namespace"), 0, Warn("is running in this namespace")),
    ("node-delete", Admit, 0, Admit),
    ("pod-delete", Admit, 0, NO_QUORUM),
    // By the time member 2 is down, the StatefulSet has been deleted.
    ("pod-delete-gc", Admit, 2, Admit),
    ("pod-delete-kubelet", Admit, 0, Admit),
    ("pod-delete-sts-controller", Admit, 0, NO_QUORUM),
    ("pod-delete-taint", Admit, 1, NO_QUORUM),
    ("pod-deletecollection", Admit, 1, NO_QUORUM),
    ("pod-force-delete", Admit, 0, NO_QUORUM),
    ("pod-update-image", Admit, 0, NO_QUORUM),
    // A member that is down still has its data.
    ("pvc-delete", Admit, 1, Admit),
    ("scale-down", Warn("would keep listing"), 0, NO_QUORUM),
    ("scale-to-zero", Deny(403, LAST_MEMBER), 0, Deny(403, LAST_MEMBER)),
    ("sts-apply-fewer", Warn("would keep listing"), 0, NO_QUORUM),
    ("sts-delete-background", Deny(403, LAST_MEMBER), 0, Deny(403, LAST_MEMBER)),
    ("sts-delete-foreground", Deny(403, LAST_MEMBER), 0, Deny(403, LAST_MEMBER)),
    ("sts-delete-orphan", Admit, 0, Admit),
    ("sts-ordinals-start", NO_QUORUM, 0, NO_QUORUM),
];

#[test]
fn every_recording_has_a_row() {
    let files = fs::read_dir(repository().join("tests/admission")).unwrap();
    let files: BTreeSet<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(files, RECORDINGS.iter().map(|(name, ..)| format!("{name}.json")).collect());
}

#[test]
fn recorded_reviews_get_the_right_answer_from_a_healthy_etcd_and_a_hurt_one() {
    let etcd =
        Layout::of(3).edit(|set| set["metadata"]["finalizers"] = json!(["loopback.test/hold"])).start();
    let mut wrong: Vec<_> =
        RECORDINGS.iter().filter_map(|&(name, answer, ..)| replay(&etcd, name, answer)).collect();
    for down in 0..3 {
        if down == 2 {
            etcd.behind_the_guards_back(|| _ = etcd.kubectl("delete sts/etcd --wait=false").succeeds());
        }
        etcd.crash_minority(&[down]);
        let rows = RECORDINGS.iter().filter(|&&(_, _, bystander, _)| bystander == down);
        wrong.extend(rows.filter_map(|&(name, .., answer)| replay(&etcd, name, answer)));
        etcd.revive(down);
        etcd.wait_until_whole();
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

/// What was wrong with the answer, if anything.
fn replay(etcd: &EtcdSet, name: &str, expected: Answer) -> Option<String> {
    let recorded = fs::read_to_string(repository().join(format!("tests/admission/{name}.json"))).unwrap();
    // The recorded Nodes and Pods are in 10.77 and 10.78. Nothing may be dialled there.
    let recorded = recorded.replace("10.77.", "127.77.").replace("10.78.", "127.78.");
    let mut review: Value = serde_json::from_str(&recorded).unwrap();
    if !["mirror-pod-delete", "node-delete"].contains(&name) {
        aim(etcd, &mut review["request"]);
    }
    // So that no row reserves a member at the cost of the next.
    review["request"]["dryRun"] = true.into();

    let response =
        etcd.guard().replicas[0].reviews.send("POST", "/validate", review.to_string()).json()["response"]
            .take();
    let right = match expected {
        Admit => response["allowed"] == true,
        Warn(text) => response["allowed"] == true && response["warnings"].to_string().contains(text),
        Deny(code, text) => {
            response["allowed"] == false
                && response["status"]["code"] == code
                && response.to_string().contains(text)
        }
    };
    (!right || response["uid"] != review["request"]["uid"])
        .then(|| format!("{name}: not {expected:?}: {response}"))
}

/// Gives the recorded objects the identity and settings of their live namesakes.
fn aim(etcd: &EtcdSet, request: &mut Value) {
    let namespace = Value::from(etcd.namespace.as_str());
    let resource = request["resource"]["resource"].as_str().unwrap().to_owned();
    request["namespace"] = namespace.clone();
    if resource == "namespaces" {
        request["name"] = namespace.clone();
        request["oldObject"]["metadata"]["name"] = namespace;
        return;
    }
    for side in ["oldObject", "object"] {
        let object = &mut request[side];
        let Some(name) = object["metadata"]["name"].as_str() else { continue };
        let live = etcd.get(&format!("{resource}/{name}"));
        object["metadata"]["namespace"] = namespace.clone();
        let fields = [
            "/metadata/uid",
            "/metadata/ownerReferences",
            "/metadata/creationTimestamp",
            "/spec/template",
            "/spec/nodeName",
            "/spec/containers/0/command",
            "/spec/containers/0/env",
            "/spec/containers/0/volumeMounts",
            "/status/podIP",
            "/status/podIPs",
            "/status/containerStatuses",
        ];
        for field in fields {
            if let (Some(recorded), Some(live)) = (object.pointer_mut(field), live.pointer(field)) {
                *recorded = live.clone();
            }
        }
    }
}
