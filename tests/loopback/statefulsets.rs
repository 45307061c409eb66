//! Requests that change or delete the StatefulSet.

use etcd_guard_tests::command::Output;
use etcd_guard_tests::loopback::{EtcdSet, Layout, Sandbox};
use etcd_guard_tests::prelude::*;
use serde_json::{Value, json};

#[track_caller]
fn apply(etcd: &EtcdSet, edit: impl FnOnce(&mut Value)) -> Output {
    let mut manifest = etcd.manifest.clone();
    edit(&mut manifest);
    etcd.kubectl_command("apply -f -").stdin(manifest.to_string()).run()
}

/// No step changes the members, so they share one etcd.
#[test]
fn on_a_healthy_etcd_only_what_would_break_it_is_denied() {
    let etcd = EtcdSet::of(3);
    every_way_to_drop_two_of_three_is_denied_with_the_way_forward(&etcd);
    dropping_every_member_is_denied(&etcd);
    harmless_changes_pass_without_a_word(&etcd);
}

fn every_way_to_drop_two_of_three_is_denied_with_the_way_forward(etcd: &EtcdSet) {
    let namespace = &etcd.namespace;
    apply(etcd, |_| ()).succeeds();
    let before = etcd.snapshot();

    for denial in [
        etcd.kubectl("scale sts/etcd --replicas 1"),
        etcd.kubectl(r#"patch sts/etcd -p {"spec":{"replicas":1}}"#),
        apply(etcd, |set| _ = set["spec"].as_object_mut().unwrap().remove("replicas")),
    ] {
        denial
            .denied_with(&format!("etcd {namespace}/etcd {ONE_OF_THREE}"))
            .says(&format!("kubectl etcd scale sts/etcd -n {namespace} --replicas 1"))
            .says(&format!("kubectl etcd allow sts/etcd -n {namespace}"))
            .never_says(BLIND);
    }
    apply(etcd, |set| set["spec"]["ordinals"] = json!({"start": 2})).denied_with(ONE_OF_THREE);

    assert_eq!(etcd.snapshot(), before);
    etcd.ctl.takes_writes();
}

fn dropping_every_member_is_denied(etcd: &EtcdSet) {
    for line in [
        "scale sts/etcd --replicas 0",
        r#"patch sts/etcd -p {"spec":{"replicas":0}}"#,
        r#"patch sts/etcd -p {"spec":{"ordinals":{"start":3}}}"#,
        "delete sts/etcd",
        "delete sts/etcd --cascade=foreground",
    ] {
        etcd.kubectl(line).denied_with(LAST_MEMBER);
    }
    etcd.ctl.takes_writes();
}

fn harmless_changes_pass_without_a_word(etcd: &EtcdSet) {
    for line in [
        "annotate sts/etcd note=hello",
        "label sts/etcd team=storage",
        "scale sts/etcd --replicas 3",
        r#"patch sts/etcd -p {"spec":{"minReadySeconds":1}}"#,
        "label pod/etcd-0 team=storage",
    ] {
        etcd.kubectl(line).succeeds().never_says("Warning");
    }
}

#[test]
fn three_to_one_passes_once_the_two_members_were_removed() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.remove(2);
    etcd.ctl.remove(1);

    etcd.kubectl("scale sts/etcd --replicas 1").succeeds();

    eventually("the Pods are gone", || etcd.pod(1).is_null() && etcd.pod(2).is_null());
    etcd.ctl.takes_writes();
}

#[test]
fn five_to_three_passes_with_a_warning_unless_it_also_starts_a_rollout() {
    let etcd = EtcdSet::of(5);
    let ghosts = "would keep listing 2 members that are gone";

    let shrink_and_rollout =
        r#"{"spec":{"replicas":3,"template":{"metadata":{"annotations":{"rollout":"now"}}}}}"#;
    etcd.kubectl(&format!("patch sts/etcd -p {shrink_and_rollout}")).denied_with(ghosts);
    etcd.kubectl("scale sts/etcd --replicas 3").warns(ghosts);

    eventually("the controller's own deletes pass", || etcd.pod(3).is_null() && etcd.pod(4).is_null());
    etcd.ctl.wait_until_healthy(0..3);
    etcd.kubectl("scale sts/etcd --replicas 2").denied_with("2 of 5 voters would remain, and 3 are needed.");
}

#[test]
fn a_scale_down_counts_a_member_that_is_already_down() {
    let etcd = EtcdSet::of(3);
    etcd.crash_minority(&[0]);
    etcd.kubectl("scale sts/etcd --replicas 2").denied_with(ONE_OF_THREE);
}

#[test]
fn a_bare_scale_up_warns_that_the_new_pods_cannot_join() {
    let etcd = EtcdSet::of(3);
    etcd.kubectl("scale sts/etcd --replicas 5").warns("cannot join");
    eventually("the new Pods exist", || !etcd.pod(4).is_null());

    etcd.kubectl("scale sts/etcd --replicas 3").succeeds();
    eventually("the new Pods are gone", || etcd.pod(3).is_null() && etcd.pod(4).is_null());
    assert_eq!(etcd.ctl.voters(), pod_names(3));
}

#[test]
fn orphaned_members_stay_guarded_and_may_only_be_adopted_whole() {
    let etcd = EtcdSet::of(3);
    let running = etcd.incarnations(0..3);
    etcd.kubectl("delete sts/etcd --cascade=orphan").succeeds();

    apply(&etcd, |set| set["spec"]["replicas"] = 1.into()).denied_with(ONE_OF_THREE);
    etcd.crash(2);
    etcd.ctl.wait_until_healthy(0..2);
    etcd.kubectl("delete pod etcd-0").denied_with(ONE_OF_THREE);

    apply(&etcd, |_| ()).succeeds();
    eventually("the Pods are adopted", || etcd.pod(0)["metadata"]["ownerReferences"].is_array());
    assert_eq!(etcd.incarnations(0..3), running);
}

#[test]
fn a_scale_down_that_deletes_pvcs_is_judged_as_erasing_them() {
    let policy = json!({"whenScaled": "Delete"});
    let etcd = Layout::of(3).edit(|set| set["spec"]["persistentVolumeClaimRetentionPolicy"] = policy).start();
    etcd.kubectl("delete pvc data-etcd-0 --wait=false").succeeds();
    etcd.kubectl("scale sts/etcd --replicas 2").denied_with(FEW_COPIES);
}

#[test]
fn what_only_looks_like_etcd_is_not_guarded() {
    let sandbox = Sandbox::guarded();
    let image = "loopback.test/etcd:idle";
    for (name, container) in [
        ("web", json!({"name": "web", "image": "loopback.test/web:1"})),
        ("etcd-proxy", json!({"name": "etcd", "image": image, "command": ["etcd", "grpc-proxy", "start"]})),
        (
            "etcd-backup",
            json!({"name": "backup", "image": image, "command": ["etcdctl", "snapshot", "save", "/b"]}),
        ),
        ("etcd-exporter", json!({"name": "exporter", "image": "loopback.test/exporter-for-etcd:1"})),
    ] {
        sandbox.create(idle_set(name, &container));
        eventually("its Pods exist", || sandbox.find(&format!("pods/{name}-1")));
        for line in ["delete pod NAME-0", "scale sts/NAME --replicas 0", "delete sts/NAME"] {
            sandbox.kubectl(&line.replace("NAME", name)).succeeds().never_says("Warning");
        }
    }
    assert_eq!(sandbox.get("leases")["items"], json!([]));
}
