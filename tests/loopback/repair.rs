//! `replace`, and `repair` of a StatefulSet.

use etcd_guard_tests::loopback::EtcdSet;
use etcd_guard_tests::prelude::*;
use serde_json::json;

/// Runs `line`, which must give member 1 a new ID and the data, and restart no other.
#[track_caller]
fn assert_member_1_is_replaced(etcd: &EtcdSet, old_id: u64, line: &str) {
    let (spec, others) = (etcd.spec(), etcd.incarnations([0, 2]));
    etcd.ctl.run("put kept yes");

    etcd.plugin(line).succeeds();

    assert_eq!(etcd.ctl.voters(), pod_names(3));
    assert_ne!(etcd.ctl.member(1).id, old_id);
    etcd.ctl.on(1, "get kept").says("yes");
    etcd.kubectl("rollout status sts/etcd --timeout 60s").succeeds();
    assert_eq!((etcd.spec(), etcd.incarnations([0, 2])), (spec, others));
}

#[track_caller]
fn assert_repair_changes_nothing(etcd: &EtcdSet, flags: &str) {
    let before = etcd.snapshot();
    let repair = etcd.plugin(&format!("repair --yes --delete-data {flags}"));
    assert_eq!(etcd.snapshot(), before, "{repair:?}");
    repair.succeeds();
}

#[test]
fn replace_gives_a_healthy_member_a_new_id_but_only_with_delete_data() {
    let etcd = EtcdSet::of(3);
    etcd.assert_refused("replace sts/etcd etcd-1 --yes", "--delete-data");
    assert_member_1_is_replaced(&etcd, etcd.ctl.member(1).id, "replace sts/etcd etcd-1 --yes --delete-data");
}

/// etcd refuses to add a member to three of which one is dead.
#[test]
fn a_dead_member_is_removed_before_its_replacement_is_added() {
    let etcd = EtcdSet::of(3);
    let old_id = etcd.ctl.member(1).id;
    etcd.crash_minority(&[1]);
    etcd.assert_refused("replace sts/etcd etcd-0 --yes --delete-data", ONE_OF_TWO);

    let replace = etcd.plugin_command("replace sts/etcd etcd-1 --yes --delete-data").spawn();
    eventually("the old member is gone", || etcd.ctl.members().iter().all(|member| member.id != old_id));
    etcd.revive(1);

    replace.wait().succeeds();
    assert_eq!(etcd.ctl.voters(), pod_names(3));
}

#[test]
fn the_only_member_is_not_replaced() {
    EtcdSet::of(1).assert_refused("replace sts/etcd etcd-0 --yes --delete-data", LAST_MEMBER);
}

#[test]
fn repair_rejoins_a_removed_member_whose_pod_is_still_there() {
    let etcd = EtcdSet::of(3);
    let old_id = etcd.ctl.member(1).id;
    etcd.ctl.remove(1);

    let status = Status::of(&etcd, 0);
    assert!(status.finding("host-without-member").message.contains("etcd-1"), "{status:#?}");
    etcd.kubectl("delete pod etcd-1").succeeds();
    eventually("the Pod is back", || etcd.incarnation(1).is_string());

    assert_member_1_is_replaced(&etcd, old_id, "repair --yes --delete-data --grace 0s");
}

#[track_caller]
fn assert_repair_replaces_a_member_after(lose_data: fn(&EtcdSet, u8)) {
    let etcd = EtcdSet::of(3);
    let old_id = etcd.ctl.member(1).id;
    lose_data(&etcd, 1);
    etcd.revive(1);
    eventually("it fails to start", || etcd.kubectl("logs etcd-1").contains("has already been bootstrapped"));

    Status::once_it_finds(&etcd, "lost-data", 4);
    assert_member_1_is_replaced(&etcd, old_id, "repair --yes --delete-data --grace 0s");
}

#[test]
fn repair_replaces_a_member_that_came_back_on_an_empty_pvc() {
    assert_repair_replaces_a_member_after(EtcdSet::lose_pvc);
}

#[test]
fn repair_replaces_a_member_whose_volume_was_emptied_in_place() {
    assert_repair_replaces_a_member_after(EtcdSet::wipe);
}

#[test]
fn repair_removes_members_that_have_no_pod_to_return_to() {
    let etcd = EtcdSet::of(5);
    etcd.kubectl("scale sts/etcd --replicas 3").succeeds();
    eventually("the Pods are gone", || etcd.pod(3).is_null() && etcd.pod(4).is_null());
    etcd.ctl.wait_until_healthy(0..3);
    Status::of(&etcd, 4).finding("member-without-host");

    etcd.plugin("repair --yes --grace 0s").succeeds();

    assert_eq!((etcd.ctl.voters(), etcd.replicas()), (pod_names(3), 3));
}

#[test]
fn repair_removes_a_learner_that_has_no_pod() {
    let etcd = EtcdSet::of(1);
    etcd.ctl.run(&format!("member add etcd-1 --learner --peer-urls http://{}:2380", etcd.address(1)));
    Status::of(&etcd, 4).finding("stuck-learner");

    etcd.plugin("repair --yes --grace 0s").succeeds();

    assert_eq!(etcd.ctl.members().len(), 1);
}

#[test]
fn repair_keeps_an_unnamed_learner_whose_pod_is_new() {
    let etcd = EtcdSet::of(1);
    etcd.hold(1);
    etcd.ctl.run(&format!("member add etcd-1 --learner --peer-urls http://{}:2380", etcd.address(1)));
    etcd.kubectl("scale sts/etcd --replicas 2").succeeds();
    eventually("its Pod exists", || etcd.pod(1)["status"]["podIP"].is_string());

    assert_repair_changes_nothing(&etcd, "");
    etcd.kubectl("delete pod etcd-1").succeeds();
}

#[test]
fn repair_leaves_alone_a_healthy_etcd_a_restarting_member_and_one_on_a_dead_node() {
    let etcd = EtcdSet::of(3);
    assert_repair_changes_nothing(&etcd, "--grace 0s");

    etcd.crash_minority(&[2]);
    assert_repair_changes_nothing(&etcd, "--grace 0s");

    etcd.stop_kubelet(2);
    let dead = json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-01T00:00:00Z"}]);
    etcd.api().update(&etcd.add_node(2), &json!({"status": {"conditions": dead}}));
    assert_repair_changes_nothing(&etcd, "--grace 0s");
}

#[test]
fn without_quorum_repair_changes_nothing() {
    let etcd = EtcdSet::of(3);
    let before = etcd.snapshot();
    etcd.crash(1);
    etcd.crash(2);

    etcd.plugin("repair --yes --delete-data --grace 0s").exits(3).says("has no quorum").says("snapshot");

    etcd.revive(1);
    etcd.revive(2);
    etcd.wait_until_whole();
    assert_eq!(etcd.snapshot(), before);
}

#[test]
fn a_member_on_no_host_that_we_know_is_removed_only_after_the_grace_period() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.run(&format!("member add elsewhere --peer-urls http://{}:2380", etcd.address(7)));
    etcd.assert_refused("scale sts/etcd --replicas 3 --yes", "which runs outside this StatefulSet");

    let started = std::time::Instant::now();
    etcd.plugin("repair --yes --grace 8s").succeeds().says("Watching for 8s");
    assert!(started.elapsed().as_secs() >= 8);
    assert_eq!(etcd.ctl.voters(), pod_names(3));
}

#[test]
fn a_shrink_that_was_killed_long_ago_is_not_finished_on_an_etcd_that_has_grown() {
    let etcd = EtcdSet::of(3);
    let journal = json!({"command": "scale --replicas 1", "goal": [{"close": "etcd-1"}]});
    let annotations = json!({"etcd-guard.io/ledger": json!({"version": 1, "journal": journal}).to_string()});
    etcd.create(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "etcd-guard-sts-etcd", "annotations": annotations}}));
    Status::of(&etcd, 0).finding("unfinished-command");

    assert_repair_changes_nothing(&etcd, "");
    assert!(!Status::of(&etcd, 0).finds("unfinished-command"));
}
