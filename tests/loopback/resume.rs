//! A command that is stopped half-way, and the lock that it holds meanwhile.

use etcd_guard_tests::command::{Running, Signal};
use etcd_guard_tests::loopback::EtcdSet;
use etcd_guard_tests::prelude::*;
use serde_json::{Value, json};

const GROW: &str = "scale sts/etcd --replicas 2 --yes";

/// A plugin that has added a learner, and waits for a seed Pod that does not start.
fn half_way(etcd: &EtcdSet, flags: &str) -> Running {
    etcd.hold(1);
    let mut plugin = etcd.plugin_command(GROW).line(flags).spawn();
    eventually("the new Pod exists", || plugin.has_ended() || !etcd.pod(1).is_null());
    assert!(!etcd.pod(1).is_null(), "{:?}", plugin.output());
    plugin
}

#[track_caller]
fn assert_grown(etcd: &EtcdSet, mut original_spec: Value) {
    original_spec["replicas"] = 2.into();
    assert_eq!((etcd.ctl.voters(), etcd.spec(), etcd.lock_holder()), (pod_names(2), original_spec, None));
}

#[test]
fn a_second_plugin_names_the_holder_and_takes_over_only_once_that_is_killed() {
    let etcd = EtcdSet::of(1);
    let spec = etcd.spec();
    let mut first = half_way(&etcd, "");

    etcd.plugin(&format!("{GROW} --dry-run")).succeeds().says("which may still be running");
    etcd.plugin(GROW).exits(3).says(&format!("is locked by {}", etcd.lock_holder().unwrap()));

    first.signal(Signal::Kill);
    etcd.revive(1);
    etcd.plugin(GROW).succeeds();
    assert_grown(&etcd, spec);
}

#[test]
fn ctrl_c_frees_the_lock_and_the_same_command_finishes_the_job() {
    let etcd = EtcdSet::of(1);
    let spec = etcd.spec();
    let mut first = half_way(&etcd, "");

    first.signal(Signal::Interrupt);
    first.wait().exits(130).says("Stopped at").says("run the same command again");
    assert_eq!(etcd.lock_holder(), None);

    etcd.revive(1);
    etcd.plugin(GROW).succeeds();
    assert_grown(&etcd, spec);
}

#[test]
fn after_a_timeout_status_names_the_unfinished_command_and_repair_finishes_it() {
    let etcd = EtcdSet::of(1);
    let spec = etcd.spec();
    half_way(&etcd, "--timeout 10s").wait().exits(1).says(TIMED_OUT);

    Status::of(&etcd, 4).finding("unfinished-command");

    etcd.revive(1);
    etcd.plugin("repair --yes").succeeds();
    assert_grown(&etcd, spec);
}

#[test]
fn a_shrink_that_stopped_between_etcd_and_kubernetes_is_finished() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.remove(2);
    etcd.plugin("scale sts/etcd --replicas 1 --yes").succeeds();
    assert_eq!((etcd.ctl.voters(), etcd.replicas()), (pod_names(1), 1));
}

#[test]
fn a_replace_that_was_interrupted_does_not_replace_twice() {
    let etcd = EtcdSet::of(3);
    let (spec, replace) = (etcd.spec(), "replace sts/etcd etcd-1 --yes --delete-data");
    etcd.hold(1);
    let mut first = etcd.plugin_command(replace).spawn();
    let learner = eventually("the learner is added", || {
        assert!(!first.has_ended(), "{:?}", first.output());
        etcd.ctl.members().learner().cloned()
    });
    first.signal(Signal::Interrupt);
    first.wait().exits(130);

    etcd.revive(1);
    etcd.plugin(replace).succeeds();

    assert_eq!((etcd.ctl.voters(), etcd.ctl.member(1).id, etcd.spec()), (pod_names(3), learner.id, spec));
}

#[test]
fn a_repair_that_was_interrupted_goes_on_with_its_learner() {
    let etcd = EtcdSet::of(3);
    etcd.crash_minority(&[1]);
    etcd.ctl.remove(1);
    let mut first = etcd.plugin_command("repair --yes --delete-data").spawn();
    eventually("it waits for the learner", || first.output().contains("> Seed the volume of etcd-1"));
    drop(first);

    let mut second = etcd.plugin_command("repair --yes --delete-data").spawn();
    eventually("it waits again", || second.output().contains("> Seed the volume of etcd-1"));
    etcd.revive(1);
    second.wait().succeeds();
    assert_eq!(etcd.ctl.voters(), pod_names(3));
}

#[test]
fn a_join_that_the_first_release_left_half_done_is_finished_and_its_template_given_back() {
    const COMMAND: &str = "/spec/template/spec/containers/0/command";
    let etcd = EtcdSet::of(1);
    let (set, running) = (etcd.get("statefulsets/etcd"), etcd.incarnations([0]));
    let url = |ordinal| format!("http://{}:2380", etcd.address(ordinal));
    etcd.ctl.run(&format!("member add etcd-1 --learner --peer-urls {}", url(1)));

    let mut joining = set.pointer(COMMAND).unwrap().clone();
    joining[8] = format!("--initial-cluster=etcd-0={},etcd-1={}", url(0), url(1)).into();
    joining[9] = "--initial-cluster-state=existing".into();
    let edits = [("/spec/updateStrategy", json!({"type": "OnDelete"})), (COMMAND, joining)];
    let journal = json!({
    "command": "scale --replicas 2",
    "goal": [{"join": "etcd-1"}, "restoreTemplate"],
    "template": {
    "revision": set["status"]["updateRevision"],
    "edits": edits.each_ref().map(|(path, after)| json!({"path": path, "before": set.pointer(path), "after": after})),
    },
    });
    let annotations = json!({"etcd-guard.io/ledger": json!({"version": 1, "journal": journal}).to_string()});
    let metadata = json!({"name": "etcd-guard-sts-etcd", "annotations": annotations});
    etcd.create(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}));
    let edits = edits.into_iter().chain([("/spec/replicas", json!(2))]);
    let patch =
        Value::from_iter(edits.map(|(path, value)| json!({"op": "replace", "path": path, "value": value})));
    etcd.kubectl_command("patch sts/etcd --type json -p")
        .arg(patch.to_string())
        .run_for_a_verdict()
        .succeeds();
    let learner = etcd.ctl.members().learner().unwrap().id;

    etcd.plugin(GROW).succeeds().says("finishes the interrupted").says("Restore the template");

    assert_grown(&etcd, set["spec"].clone());
    etcd.kubectl("rollout status sts/etcd --timeout 60s").succeeds();
    assert_eq!((etcd.ctl.member(1).id, etcd.incarnations([0])), (learner, running));
}
