//! `replace`, and each fault of a StatefulSet that `status` names and `repair` fixes.

use etcd_client::MemberAddOptions;
use etcd_guard_tests::lab::{Etcd, Lab};
use etcd_guard_tests::monitor::Monitor;
use etcd_guard_tests::prelude::*;

#[test]
fn members_are_replaced_and_each_fault_is_fixed_in_one_command() {
    let lab = Lab::shared("repair");
    let etcd = Etcd::start(&lab);
    let monitor = Monitor::start(&etcd);
    let (spec, bystander) = (etcd.spec_without_replicas(), etcd.incarnations([0]));

    for step in [
        a_healthy_etcd_is_left_alone,
        a_middle_member_is_replaced,
        a_missing_peer_service,
        a_lost_volume,
        a_lost_volume_of_a_member_that_was_replaced,
        a_removed_member_whose_pod_runs,
        a_stuck_learner,
        a_half_finished_command,
        a_member_with_no_pod,
    ] {
        step(&etcd);
        assert_eq!(etcd.spec_without_replicas(), spec);
    }
    assert_eq!(etcd.incarnations([0]), bystander, "a healthy member was restarted");
    monitor.assert_no_harm();
}

fn a_healthy_etcd_is_left_alone(etcd: &Etcd) {
    let before = etcd.snapshot();
    etcd.plugin("repair --yes --delete-data").succeeds();
    assert_eq!(etcd.snapshot(), before);
}

fn a_middle_member_is_replaced(etcd: &Etcd) {
    let (old_id, others) = (etcd.members().id_of("etcd-1"), etcd.incarnations([0, 2]));
    etcd.assert_refused("replace sts/etcd etcd-1 --yes", "--delete-data");

    etcd.plugin("replace sts/etcd etcd-1 --yes --delete-data").succeeds();
    assert_eq!(etcd.pod(1)["status"]["phase"], "Running", "the webhook would count it as down");
    etcd.assert_voters(3);
    assert_ne!(etcd.members().id_of("etcd-1"), old_id);
    assert_eq!(etcd.incarnations([0, 2]), others);
}

fn a_missing_peer_service(etcd: &Etcd) {
    etcd.plugin("allow sts/etcd").succeeds();
    etcd.kubectl("delete service etcd").succeeds();
    etcd.plugin("allow sts/etcd --for 0").succeeds();
    etcd.kubectl("delete pod etcd-2").succeeds();

    assert_eq!(Status::of(etcd, 4).findings[0].code, "hidden-peers");
    etcd.plugin("repair --yes").succeeds();
    etcd.assert_voters(3);
}

fn a_lost_volume(etcd: &Etcd) {
    lose_a_volume(etcd, "has already been bootstrapped");
}

fn a_lost_volume_of_a_member_that_was_replaced(etcd: &Etcd) {
    lose_a_volume(etcd, "has been permanently removed");
}

#[track_caller]
fn lose_a_volume(etcd: &Etcd, last_words: &str) {
    let old_id = etcd.members().id_of("etcd-2");
    etcd.kubectl("delete pvc data-etcd-2 --wait=false").succeeds();
    etcd.kubectl("delete pod etcd-2").succeeds();
    eventually("etcd-2 has failed to start on an empty volume", || {
        etcd.kubectl("logs etcd-2").contains(last_words)
    });

    names_and_fixes(etcd, "lost-data", 4);
    etcd.assert_voters(3);
    assert_ne!(etcd.members().id_of("etcd-2"), old_id);
}

fn a_removed_member_whose_pod_runs(etcd: &Etcd) {
    let id = etcd.members().id_of("etcd-1").expect("etcd-1 is a member");
    etcd.call(0, |mut etcd| async move {
        // An earlier try may have timed out and still have taken effect.
        if etcd.member_list().await?.members().iter().any(|member| member.id() == id) {
            etcd.member_remove(id).await?;
        }
        Ok(())
    });

    names_and_fixes(etcd, "host-without-member", 0);
    etcd.assert_voters(3);
}

fn a_stuck_learner(etcd: &Etcd) {
    let peer = &format!("http://etcd-3.etcd.{}.svc.cluster.local:2380", etcd.namespace);
    etcd.call(0, |mut etcd| async move {
        if etcd.member_list().await?.members().len() == 3 {
            etcd.member_add([peer], Some(MemberAddOptions::new().with_is_learner())).await?;
        }
        Ok(())
    });

    names_and_fixes(etcd, "stuck-learner", 4);
    etcd.assert_voters(3);
}

fn a_half_finished_command(etcd: &Etcd) {
    let mut scale = etcd.plugin_command("scale sts/etcd --replicas 4 --yes").spawn();
    eventually("the StatefulSet is edited", || scale.has_ended() || etcd.replicas() == 4);
    assert!(!scale.has_ended(), "{:?}", scale.output());
    etcd.kill_and_unlock(scale);

    // Its learner starts and catches up with no help, and is then healthy.
    names_and_fixes(etcd, "unfinished-command", 0);
    etcd.assert_voters(4);
}

fn a_member_with_no_pod(etcd: &Etcd) {
    etcd.kubectl("scale sts/etcd --replicas 3").warns("would keep listing");
    eventually("etcd-3 is gone", || etcd.pods().len() == 3);

    names_and_fixes(etcd, "member-without-host", 4);
    etcd.assert_voters(3);
}

/// `exit_code` is that of `status` while the fault lasts.
#[track_caller]
fn names_and_fixes(etcd: &Etcd, code: &str, exit_code: i32) {
    Status::once_it_finds(etcd, code, exit_code);
    etcd.plugin("repair --yes --delete-data").succeeds();
    let after = Status::of(etcd, 0);
    assert!(!after.finds(code), "{after:#?}");
}
