//! Requests that erase a member's data.

use etcd_guard_tests::loopback::{EtcdSet, Layout};
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[test]
fn of_two_pvc_deletes_the_second_is_denied_and_status_names_the_first() {
    let etcd = EtcdSet::of(3);

    etcd.kubectl("delete pvc data-etcd-0 --wait=false").succeeds();
    etcd.kubectl("delete pvc data-etcd-1 --wait=false").denied_with(FEW_COPIES);

    let status = Status::of(&etcd, 0);
    assert!(status.finding("terminating-claim").message.contains("data-etcd-0"), "{status:#?}");
}

#[test]
fn the_only_copy_of_a_sole_member_is_kept_even_when_it_is_down() {
    let etcd = EtcdSet::of(1);
    etcd.kubectl("delete pvc data-etcd-0 --wait=false").denied_with(LAST_COPY);
    etcd.crash(0);
    etcd.kubectl("delete pvc data-etcd-0 --wait=false").denied_with(LAST_COPY);
}

#[test]
fn when_two_members_are_back_on_empty_pvcs_the_third_pvc_is_kept() {
    let etcd = EtcdSet::of(3);
    // A real request lets the ledger see each member on its volume.
    etcd.kubectl("delete pod etcd-1").succeeds();
    etcd.wait_until_whole();
    etcd.lose_pvc(1);
    etcd.lose_pvc(2);

    etcd.kubectl("delete pvc data-etcd-0 --wait=false").denied_with(LAST_COPY);
}

#[test]
fn when_two_members_are_back_on_empty_dirs_the_third_pod_is_kept() {
    let etcd = Layout::of(3).on_empty_dir().start();
    etcd.hold(1);
    etcd.hold(2);
    etcd.kubectl("delete pod etcd-1").succeeds();
    etcd.behind_the_guards_back(|| _ = etcd.kubectl("delete pod etcd-2").succeeds());
    eventually("both Pods are back", || [1, 2].iter().all(|&n| etcd.pod(n)["status"]["podIP"].is_string()));

    etcd.kubectl("delete pod etcd-0").denied_with(LAST_COPY);
}

#[test]
fn the_pvc_of_a_removed_member_may_go() {
    let etcd = EtcdSet::of(2);
    etcd.ctl.remove(1);
    etcd.kubectl("scale sts/etcd --replicas 1").succeeds();
    etcd.kubectl("delete pvc data-etcd-1").succeeds();
}

#[test]
fn a_log_on_a_pvc_of_its_own_is_guarded_and_replaced_with_the_data() {
    let etcd = Layout::of(3)
        .flag("wal-dir", "/wal/log")
        .edit(|set| {
            let mut claim = set["spec"]["volumeClaimTemplates"][0].clone();
            claim["metadata"]["name"] = "wal".into();
            set["spec"]["volumeClaimTemplates"].as_array_mut().unwrap().push(claim);
        })
        .edit_container(|etcd| {
            etcd["volumeMounts"].as_array_mut().unwrap().push(json!({"name": "wal", "mountPath": "/wal"}))
        })
        .start();
    etcd.ctl.run("put kept yes");
    let log = || etcd.get("persistentvolumeclaims/wal-etcd-1")["metadata"]["uid"].take();
    let old = log();

    etcd.assert_refused("replace sts/etcd etcd-1 --yes", "PVCs wal-etcd-1, data-etcd-1");
    etcd.plugin("replace sts/etcd etcd-1 --yes --delete-data").succeeds();
    assert_ne!(log(), old);
    etcd.ctl.on(1, "get kept").says("yes");

    etcd.kubectl("delete pvc wal-etcd-2 --wait=false").succeeds();
    etcd.kubectl("delete pvc wal-etcd-1 --wait=false").denied_with(FEW_COPIES);
}

#[test]
fn turning_retention_to_delete_erases_the_pvcs_of_ordinals_that_are_going() {
    let etcd = EtcdSet::of(3);
    (1..3).for_each(|ordinal| etcd.stop_kubelet(ordinal));
    etcd.behind_the_guards_back(|| _ = etcd.kubectl("scale sts/etcd --replicas 1").succeeds());
    let retention = |when| {
        format!(
            r#"patch sts/etcd -p {{"spec":{{"persistentVolumeClaimRetentionPolicy":{{"{when}":"Delete"}}}}}}"#
        )
    };

    etcd.kubectl(&retention("whenScaled")).denied_with(ONE_OF_THREE);
    etcd.kubectl(&retention("whenDeleted")).succeeds();
}

#[test]
fn the_snapshot_that_a_plan_advises_is_saved_away_from_the_volumes() {
    let (etcd, directory) = (EtcdSet::of(3), tempfile::tempdir().unwrap());
    let plan = etcd.plugin("replace sts/etcd etcd-0 --delete-data --dry-run");
    let advice = command_after(&plan.succeeds().stdout, "To take a snapshot first:");
    etcd.paste(&format!(
        "cd {}; {advice}; kubectl etcd snapshot verify etcd-*.db",
        directory.path().display()
    ))
    .succeeds()
    .says("is whole");
}
