//! `kubectl etcd scale`, with the webhook judging its every write.

use etcd_guard_tests::command::Output;
use etcd_guard_tests::loopback::{EtcdSet, Layout};
use etcd_guard_tests::monitor::Monitor;
use etcd_guard_tests::prelude::*;
use serde_json::json;

/// Runs the plugin while a client writes, and checks quorum and every acknowledged write.
#[track_caller]
fn while_writing(etcd: &EtcdSet, line: &str) -> Output {
    let monitor = Monitor::start(etcd);
    let output = etcd.plugin(line);
    output.succeeds();
    monitor.assert_no_harm();
    output
}

#[test]
fn growing_from_three_to_five_restarts_nobody_and_changes_only_replicas() {
    let etcd = EtcdSet::of(3);
    let (mut spec, running) = (etcd.spec(), etcd.incarnations(0..3));

    while_writing(&etcd, "scale sts/etcd --replicas 5 --yes").never_says("\x1b[");

    assert_eq!(etcd.ctl.voters(), pod_names(5));
    (0..5).for_each(|ordinal| _ = etcd.ctl.on(ordinal, "get health").succeeds());
    spec["replicas"] = 5.into();
    assert_eq!(etcd.spec(), spec);
    etcd.kubectl("rollout status sts/etcd --timeout 60s").succeeds();
    assert_eq!(etcd.incarnations(0..3), running);

    // A joined member comes back from the original template.
    etcd.kubectl("delete pod etcd-4").succeeds();
    etcd.wait_until_whole();
}

#[test]
fn shrinking_from_five_to_one_keeps_every_write_and_every_pvc() {
    let etcd = EtcdSet::of(5);
    etcd.ctl.make_leader(4);

    let shrink = while_writing(&etcd, "scale sts/etcd --replicas 1 --yes");

    assert_eq!((etcd.ctl.voters(), etcd.replicas()), (pod_names(1), 1));
    assert!(etcd.get("persistentvolumeclaims/data-etcd-4")["metadata"]["deletionTimestamp"].is_null());

    eventually("the Pods are gone", || etcd.pods().len() == 1);
    let status = Status::of(&etcd, 0);
    assert!(status.finding("leftover-claim").message.contains("data-etcd-4"), "{status:#?}");
    assert_eq!(
        command_after(&shrink.stdout, "data-etcd-4. To delete it:"),
        status.finding("leftover-claim").commands()
    );
    etcd.plugin("repair --yes").succeeds();
    assert_eq!(etcd.list("persistentvolumeclaims").len(), 5);
    etcd.paste(&format!("{} --yes", status.finding("leftover-claim").commands())).succeeds();
    assert_eq!(etcd.list("persistentvolumeclaims").len(), 1);
}

#[test]
fn growing_back_over_kept_pvcs_needs_delete_data() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.run("put kept yes");
    etcd.plugin("scale sts/etcd --replicas 1 --yes").succeeds();
    eventually("the Pods are gone", || etcd.pod(1).is_null() && etcd.pod(2).is_null());

    etcd.assert_refused("scale sts/etcd --replicas 3 --yes", "--delete-data");
    etcd.plugin("scale sts/etcd --replicas 3 --yes --delete-data").succeeds().says("snapshot");

    assert_eq!(etcd.ctl.voters(), pod_names(3));
    etcd.ctl.on(2, "get kept").says("yes");
}

#[test]
fn a_dry_run_a_missing_yes_and_a_goal_already_met_change_nothing() {
    let etcd = EtcdSet::of(3);
    let before = etcd.snapshot();

    for (replicas, member) in [(5, "etcd-4"), (1, "etcd-1")] {
        let plan = etcd.plugin(&format!("scale sts/etcd --replicas {replicas} --dry-run"));
        assert!(plan.succeeds().stdout.contains(member), "{plan:?}");
    }
    assert_eq!(etcd.find("leases/etcd-guard-sts-etcd"), None);
    etcd.assert_refused("scale sts/etcd --replicas 5", "--yes");
    etcd.plugin("scale sts/etcd --replicas 3 --yes").succeeds();

    assert_eq!(etcd.snapshot(), before);
}

#[test]
fn after_growing_a_server_side_apply_conflicts_only_on_the_old_count() {
    let etcd = EtcdSet::of(1);
    let apply = |flags: &str, manifest: &serde_json::Value| {
        etcd.kubectl_command("apply --server-side -f -").line(flags).stdin(manifest.to_string()).run()
    };
    // Takes the fields over from whoever created the StatefulSet.
    apply("--force-conflicts", &etcd.manifest).succeeds();
    etcd.kubectl("annotate sts/etcd meta.helm.sh/release-name=store").succeeds();
    etcd.plugin("scale sts/etcd --replicas 2 --yes")
        .succeeds()
        .says("Helm release store still has the old count");
    apply("", &etcd.manifest).fails().says("conflict").says(".spec.replicas");
    let mut manifest = etcd.manifest.clone();
    manifest["spec"]["replicas"] = 2.into();
    apply("", &manifest).succeeds();

    let fields = etcd.get("statefulsets/etcd")["metadata"]["managedFields"].take();
    let ours =
        fields.as_array().unwrap().iter().filter(|entry| entry["manager"].to_string().contains("etcd"));
    ours.for_each(|entry| assert!(!entry.to_string().contains("f:template"), "{entry}"));
}

#[test]
fn shrinking_where_pvcs_go_with_their_pods_needs_delete_data() {
    let policy = json!({"whenScaled": "Delete"});
    let etcd = Layout::of(3).edit(|set| set["spec"]["persistentVolumeClaimRetentionPolicy"] = policy).start();

    etcd.assert_refused("scale sts/etcd --replicas 2 --yes", "--delete-data");
    etcd.plugin("scale sts/etcd --replicas 2 --yes --delete-data").succeeds().never_says("An old copy");

    eventually("the PVC is gone", || etcd.find("persistentvolumeclaims/data-etcd-2").is_none());
}

#[test]
fn on_empty_dirs_it_shrinks_but_does_not_grow() {
    let etcd = Layout::of(3).on_empty_dir().start();
    etcd.assert_refused("scale sts/etcd --replicas 4 --yes", ON_EMPTY_DIR);
    etcd.plugin("scale sts/etcd --replicas 2 --yes").succeeds();
    assert_eq!(etcd.ctl.voters(), pod_names(2));
}

#[test]
fn it_grows_while_a_rollout_is_held_up_and_restarts_nobody() {
    let partition = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 2}});
    let etcd = Layout::of(3).edit(|set| set["spec"]["updateStrategy"] = partition).start();
    let old = etcd.incarnation(2);
    etcd.kubectl("rollout restart sts/etcd").succeeds();
    eventually("the rollout has begun", || etcd.incarnation(2) != old);
    etcd.wait_until_whole();
    let (definition, running) = (etcd.definition_of("etcd"), etcd.incarnations(0..3));

    etcd.plugin("scale sts/etcd --replicas 4 --yes").succeeds();

    assert_eq!(
        (etcd.ctl.voters(), etcd.definition_of("etcd"), etcd.incarnations(0..3)),
        (pod_names(4), definition, running)
    );
}

#[test]
fn with_a_low_member_down_it_does_not_shrink_past_quorum() {
    let etcd = EtcdSet::of(3);
    etcd.crash_minority(&[0]);
    etcd.assert_refused("scale sts/etcd --replicas 2 --yes", ONE_OF_TWO);
}

#[test]
fn members_that_were_all_stopped_come_back_with_their_data() {
    let etcd = EtcdSet::of(3);
    let id = etcd.ctl.member(2).id;
    etcd.behind_the_guards_back(|| {
        etcd.kubectl("scale sts/etcd --replicas 0").succeeds();
    });
    eventually("the Pods are gone", || (0..3).all(|ordinal| etcd.pod(ordinal).is_null()));

    etcd.plugin("scale sts/etcd --replicas 3 --yes").succeeds();
    assert_eq!((etcd.ctl.voters(), etcd.ctl.member(2).id), (pod_names(3), id));
}
