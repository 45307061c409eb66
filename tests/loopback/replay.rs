//! Reviews recorded from a real cluster, sent straight to the webhook and aimed at a live etcd.
//!
//! A review that misses its aim is admitted too, so each row also says how the webhook came to its answer.

use std::collections::BTreeSet;
use std::fs;

use etcd_guard_tests::command::repository;
use etcd_guard_tests::loopback::{EtcdSet, Hosts, Layout, Sandbox};
use etcd_guard_tests::prelude::*;
use serde_json::{Value, json};

use self::Answer::{Admit, Deny, Reserve, Unrelated};

#[derive(Clone, Copy, Debug)]
enum Answer {
    /// Admitted, with no look at any etcd.
    Unrelated,
    /// Admitted as a request about the etcd, with this warning or none, and nothing reserved.
    Admit(Option<&'static str>),
    /// The same, and the member with this ordinal is reserved.
    Reserve(u8, Option<&'static str>),
    Deny(u16, &'static str),
}

const NO_QUORUM: Answer = Deny(403, ONE_OF_THREE);
const LAST: Answer = Deny(403, LAST_MEMBER);
const DROPS_TOP: Answer = Reserve(2, Some("would keep listing"));
const NAMESPACE_WARNING: Answer = Admit(Some("is running in this namespace"));

/// The file; the answer when all is well; a member that the request leaves alone; the answer when that is down.
const RECORDINGS: [(&str, Answer, u8, Answer); 20] = [
    ("eviction", Reserve(0, None), 1, Deny(429, ONE_OF_THREE)),
    ("eviction-dry-run", Admit(None), 1, Deny(429, ONE_OF_THREE)),
    // Aimed at a member's Pod, so that only its annotation spares it.
    ("mirror-pod-delete", Unrelated, 0, Unrelated),
    ("namespace-delete", NAMESPACE_WARNING, 0, NAMESPACE_WARNING),
    ("pod-delete", Reserve(1, None), 0, NO_QUORUM),
    // The chart keeps the garbage collector's requests away. The webhook itself goes by the StatefulSet.
    ("pod-delete-gc", Reserve(0, None), 1, NO_QUORUM),
    ("pod-delete-kubelet", Unrelated, 0, Unrelated),
    ("pod-delete-sts-controller", Reserve(2, None), 0, NO_QUORUM),
    ("pod-delete-taint", Reserve(0, None), 1, NO_QUORUM),
    ("pod-deletecollection", Reserve(0, None), 1, NO_QUORUM),
    ("pod-force-delete", Reserve(1, None), 0, NO_QUORUM),
    ("pod-update-image", Reserve(2, None), 0, NO_QUORUM),
    // A member that has crashed may be failing on its data.
    ("pvc-delete", Reserve(0, None), 1, Deny(403, FEW_COPIES)),
    ("scale-down", DROPS_TOP, 0, NO_QUORUM),
    ("scale-to-zero", LAST, 0, LAST),
    ("sts-apply-fewer", DROPS_TOP, 0, NO_QUORUM),
    ("sts-delete-background", LAST, 0, LAST),
    ("sts-delete-foreground", LAST, 0, LAST),
    ("sts-delete-orphan", Unrelated, 0, Unrelated),
    ("sts-ordinals-start", NO_QUORUM, 0, NO_QUORUM),
];

/// It needs a control plane, which `nodes` has.
const NODE_DELETE: &str = "node-delete";

#[test]
fn every_recording_is_replayed() {
    let files = fs::read_dir(repository().join("tests/admission")).unwrap();
    let files: BTreeSet<_> = files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    let names = RECORDINGS.iter().map(|&(name, ..)| name).chain([NODE_DELETE]);
    assert_eq!(files, names.map(|name| format!("{name}.json")).collect());
}

#[test]
fn recorded_reviews_get_the_right_answer_from_a_healthy_etcd_and_a_hurt_one() {
    let layout = Layout::new(Sandbox::guarded_with(&[]), "etcd", 3);
    let etcd = layout.edit(|set| set["metadata"]["finalizers"] = json!(["loopback.test/hold"])).start();
    let ids: Vec<_> = etcd.members().iter().map(|member| member.hex_id()).collect();
    let replay = |name, expected| assert_answer(&etcd, name, &aimed(&etcd, name), expected, &ids);

    RECORDINGS.iter().for_each(|&(name, answer, ..)| replay(name, answer));
    for down in 0..2 {
        etcd.crash_minority(&[down]);
        let rows = RECORDINGS.iter().filter(|&&(_, _, bystander, _)| bystander == down);
        rows.for_each(|&(name, .., answer)| replay(name, answer));
        etcd.revive(down);
        etcd.wait_until_whole();
    }

    forget_reservations(&etcd);
    etcd.kubectl("delete pvc data-etcd-1 --wait=false").succeeds();
    replay("pvc-delete", Deny(403, FEW_COPIES));

    etcd.behind_the_guards_back(|| _ = etcd.kubectl("delete sts/etcd --wait=false").succeeds());
    etcd.crash_minority(&[2]);
    replay("pod-delete-gc", Admit(None));
}

#[track_caller]
pub fn assert_a_node_delete_is_warned_of(hosts: &Hosts, ordinal: u8) {
    let mut review = recording(NODE_DELETE);
    review["request"]["name"] = hosts.node(ordinal).into();
    review["request"]["oldObject"]["metadata"]["name"] = hosts.node(ordinal).into();
    assert_answer(hosts, NODE_DELETE, &review, Admit(Some("stays in the member list")), &[]);
}

/// `ids` has each member's ID, by ordinal. The sandbox's webhook must have no other caller.
#[track_caller]
fn assert_answer(sandbox: &Sandbox, name: &str, review: &Value, expected: Answer, ids: &[String]) {
    let (request, replica) = (&review["request"], &sandbox.guard().replicas[0]);
    let resource = [&request["resource"]["resource"], &request["subResource"]];
    let resource = resource.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join("/");
    let (outcome, warning, reserved) = match expected {
        Unrelated => ("unrelated", None, None),
        Admit(warning) => ("admitted", warning, None),
        Reserve(ordinal, warning) => ("admitted", warning, Some(ids[usize::from(ordinal)].clone())),
        Deny(..) => ("denied", None, None),
    };
    forget_reservations(sandbox);
    let before = replica.decisions(&resource, outcome);

    let response = replica.reviews.send("POST", "/validate", review.to_string()).json()["response"].take();

    let context = format!("{name}: expected {expected:?} in {response}");
    assert_eq!(response["uid"], request["uid"], "{context}");
    assert_eq!(response["allowed"], outcome != "denied", "{context}");
    assert_eq!(replica.decisions(&resource, outcome), before + 1, "{context}");
    assert!(response["auditAnnotations"]["blind"].is_null(), "{context}");
    assert_eq!(reserved_members(sandbox), BTreeSet::from_iter(reserved), "{context}");
    match warning {
        Some(text) => assert!(response["warnings"].to_string().contains(text), "{context}"),
        None => assert!(response["warnings"].is_null(), "{context}"),
    }
    if let Deny(code, reason) = expected {
        assert_eq!(response["status"]["code"], code, "{context}");
        assert!(response["status"]["message"].to_string().contains(reason), "{context}");
    }
}

/// So that no row reserves a member at the cost of the next.
fn forget_reservations(sandbox: &Sandbox) {
    sandbox.api().send("DELETE", &sandbox.path("leases"), "").assert_admitted();
}

fn reserved_members(sandbox: &Sandbox) -> BTreeSet<String> {
    let Some(lease) = sandbox.find("leases/etcd-guard-sts-etcd") else { return BTreeSet::new() };
    let ledger = lease["metadata"]["annotations"]["etcd-guard.io/ledger"].as_str().unwrap();
    let ledger: Value = serde_json::from_str(ledger).unwrap();
    let reservations = ledger["reservations"].as_array().into_iter().flatten();
    reservations.map(|reservation| reservation["member"].as_str().unwrap().to_owned()).collect()
}

fn recording(name: &str) -> Value {
    let recorded = fs::read_to_string(repository().join(format!("tests/admission/{name}.json"))).unwrap();
    // The recorded Nodes and Pods are in 10.77 and 10.78. Nothing may be dialled there.
    let recorded = recorded.replace("10.77.", "127.77.").replace("10.78.", "127.78.");
    serde_json::from_str(&recorded.replace("etcd-cp2", "etcd-1")).unwrap()
}

/// A recording whose objects have the identity and settings of their live namesakes.
fn aimed(etcd: &EtcdSet, name: &str) -> Value {
    let mut review = recording(name);
    let request = &mut review["request"];
    let namespace = Value::from(etcd.namespace.as_str());
    let resource = request["resource"]["resource"].as_str().unwrap().to_owned();
    request["namespace"] = namespace.clone();
    if resource == "namespaces" {
        request["name"] = namespace.clone();
        request["oldObject"]["metadata"]["name"] = namespace;
        return review;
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
        // Or every update would look like a change of image.
        if let Some(image) = object.pointer_mut("/spec/containers/0/image")
            && *image == "lab.test/etcd:3.5.16"
        {
            *image = live["spec"]["containers"][0]["image"].clone();
        }
    }
    review
}
