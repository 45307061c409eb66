//! Joining through a seed Pod, when things go wrong on the way.

use etcd_guard_tests::api::at_once;
use etcd_guard_tests::command::repository;
use etcd_guard_tests::lab::{Etcd, Lab};
use etcd_guard_tests::members::Members;
use etcd_guard_tests::monitor::Monitor;
use etcd_guard_tests::prelude::*;

const REPLACE: &str = "replace sts/etcd etcd-1 --yes --delete-data";

#[test]
fn a_replace_that_is_killed_at_every_step_finishes_with_or_without_its_lease() {
    let lab = Lab::shared("replace-kills");
    let etcd = Etcd::start_as(&lab, "restricted");
    etcd.kubectl(r#"patch service etcd -p {"spec":{"publishNotReadyAddresses":null}}"#).succeeds();
    let monitor = Monitor::start(&etcd);
    let (definition, others) = (etcd.definition_of("etcd"), etcd.incarnations([0, 2]));
    let is_under_way = || !etcd.members().are_voters(3);

    let old = etcd.members().id_of("etcd-1");
    let kills = etcd.run_with_kills(REPLACE, || {
        if is_under_way() {
            assert!(Status::from(&etcd.plugin("status -o json")).finds("unfinished-command"));
            etcd.dry_run("delete pod etcd-0").denied_with(ONE_OF_TWO);
        }
    });
    assert!(kills >= 4, "it was interrupted only {kills} times");
    etcd.assert_voters(3);
    etcd.assert_nothing_of_ours_is_left();
    assert_ne!(etcd.members().id_of("etcd-1"), old);

    // Once the new member votes, only the Lease could tell it from one that is yet to be replaced.
    let old = etcd.members().id_of("etcd-1");
    etcd.run_with_kills(REPLACE, || {
        if is_under_way() {
            etcd.kubectl("delete lease etcd-guard-sts-etcd --ignore-not-found").succeeds();
        }
    });
    etcd.assert_voters(3);
    etcd.assert_nothing_of_ours_is_left();
    assert_ne!(etcd.members().id_of("etcd-1"), old);

    etcd.run_with_kills("scale sts/etcd --replicas 4 --yes", || {
        _ = etcd.kubectl("delete lease etcd-guard-sts-etcd --ignore-not-found").succeeds()
    });
    etcd.assert_voters(4);
    etcd.assert_nothing_of_ours_is_left();
    assert_eq!((etcd.definition_of("etcd"), etcd.incarnations([0, 2])), (definition, others));
    monitor.assert_no_harm();
}

#[test]
fn a_member_that_holds_a_rollout_up_is_replaced_and_the_rollout_can_still_be_undone() {
    let lab = Lab::shared("stalled");
    let etcd = Etcd::start(&lab);
    let (monitor, template) = (Monitor::start(&etcd), etcd.spec()["template"].take());

    etcd.tamper(2, "cd /data/etcd/member/snap; yes | head -c 65536 >new; mv new db");
    etcd.kubectl("set env sts/etcd ETCD_SNAPSHOT_COUNT=5000").succeeds();
    Status::once_it_finds(&etcd, "member-down", 4);

    etcd.plugin("replace sts/etcd etcd-2 --yes --delete-data").succeeds();
    etcd.kubectl("rollout status sts/etcd --timeout 150s").succeeds();
    etcd.assert_voters(3);
    monitor.assert_no_harm();

    etcd.kubectl("rollout undo sts/etcd").succeeds();
    assert_eq!(etcd.spec()["template"], template);
}

#[test]
fn a_pod_that_no_node_can_take_leaves_no_learner() {
    let lab = Lab::shared("crowded");
    let etcd = Etcd::start(&lab);
    let spec = r#"{"updateStrategy":{"type":"OnDelete","rollingUpdate":null},"template":{"spec":{"nodeSelector":{"disk":"none"}}}}"#;
    etcd.kubectl(&format!(r#"patch sts/etcd -p {{"spec":{spec}}}"#)).succeeds();

    let mut scale = etcd.plugin_command("scale sts/etcd --replicas 4 --yes").spawn();
    scale.wait_until_it_says("didn't match Pod's node affinity/selector");
    scale.wait().exits(1).says("Its learner was removed again");

    etcd.assert_voters(3);
    etcd.assert_nothing_of_ours_is_left();
    assert_eq!((etcd.replicas(), etcd.list("persistentvolumeclaims").len()), (3, 3));
}

#[test]
fn the_runbook_moves_an_etcd_off_an_empty_dir() {
    let lab = Lab::shared("moving");
    let etcd = Etcd::start_as(&lab, "emptydir");
    let monitor = Monitor::start(&etcd);

    etcd.assert_refused(REPLACE, "Moving off an emptyDir");
    let directory = tempfile::tempdir().unwrap();
    std::fs::copy(repository().join("tests/layouts/plain.yaml"), directory.path().join("etcd.yaml")).unwrap();
    etcd.follow("runbooks.md", "Moving off an emptyDir", directory.path()).run().succeeds();

    etcd.assert_voters(3);
    assert!(etcd.pods().iter().all(|pod| pod["spec"]["volumes"][0]["persistentVolumeClaim"].is_object()));
    monitor.assert_no_harm();
}

#[test]
fn an_etcd_with_a_statefulset_in_each_zone_is_one_etcd() {
    let lab = Lab::shared("zones");
    lab.layout("zones").run().succeeds();
    let members = || Members::through(|line| lab.layout("zones").arg("--").line(line).run_until_ok());
    for set in ["east", "west"] {
        Status::once_healthy(lab.plugin_command(&format!("status sts/{set}")), 3);
    }

    let old = members().id_of("west-0");
    lab.plugin("replace sts/west west-0 --yes --delete-data").succeeds();
    assert!(members().are_voters(3) && members().id_of("west-0") != old);

    let evict = |pod: &&str| verdict(|| lab.evict_pod(pod, &serde_json::json!({})));
    let replies = at_once(&["east-0", "north-0", "west-0"], evict);
    let (admitted, denied): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.ok());
    assert_eq!(admitted.len(), 1);
    denied.iter().for_each(|reply| reply.assert_denied(429, ONE_OF_THREE));
    assert_eq!(lab.list("leases").len(), 1);
}
