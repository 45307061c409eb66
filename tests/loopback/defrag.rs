//! `defrag`, and the quota.

use etcd_guard_tests::command::Command;
use etcd_guard_tests::loopback::cluster_api::Workload;
use etcd_guard_tests::loopback::{EtcdSet, Etcdctl, Hosts, Layout, Sandbox};
use etcd_guard_tests::monitor::Monitor;
use etcd_guard_tests::prelude::*;
use serde_json::json;

const MEBIBYTE: u64 = 1 << 20;
/// The end of the call's path, in HTTP/2's Huffman code.
const DEFRAGMENT: &[u8] = &[95, 44, 182, 14, 106, 75, 82, 127];

/// Writes one key again and again. False once etcd refuses.
fn churn(ctl: &Etcdctl, mebibytes: u64) -> bool {
    (0..mebibytes).all(|_| ctl.command(0, "put churn").stdin(vec![b'x'; 1 << 20]).run().ok())
}

fn compact(ctl: &Etcdctl) {
    let revision = ctl.run("put small x -w json").json()["header"]["revision"].take();
    ctl.run(&format!("compaction --physical {revision}"));
    // The figure for what is in use lags by a commit.
    eventually("the space shows as free", || {
        ctl.takes_writes();
        (0..3).all(|ordinal| status(ctl, ordinal, "dbSizeInUse") < 3 * MEBIBYTE)
    });
}

fn status(ctl: &Etcdctl, ordinal: u8, field: &str) -> u64 {
    ctl.on(ordinal, "endpoint status -w json").succeeds().json()[0]["Status"][field].as_u64().unwrap()
}

#[test]
fn each_member_shrinks_under_a_writing_client_and_the_leader_hands_over_first() {
    let etcd = EtcdSet::of(3);
    etcd.plugin("defrag --yes").succeeds().says("Nothing to do").says("etcd-0 has little to gain");
    assert!(churn(&etcd.ctl, 8));
    // The client's writes would copy the page with that value, and give etcd-2 a mebibyte to gain again.
    etcd.ctl.run("del churn");
    compact(&etcd.ctl);
    etcd.ctl.on(2, "defrag").succeeds();
    etcd.ctl.make_leader(0);
    let monitor = Monitor::start(&etcd);

    etcd.plugin("defrag").exits(3).says("--yes");
    etcd.plugin("defrag --dry-run").succeeds();
    assert!(status(&etcd.ctl, 1, "dbSize") > 8 * MEBIBYTE);
    let done = etcd.plugin("defrag --yes -o json").succeeds().json();

    let steps: Vec<_> = done["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step.as_str().unwrap().split(':').next().unwrap())
        .collect();
    assert_eq!(steps, ["Defragment etcd-1", "Move leadership away from etcd-0", "Defragment etcd-0"]);
    assert!((0..3).all(|ordinal| status(&etcd.ctl, ordinal, "dbSize") < 3 * MEBIBYTE));
    assert!(
        done["members"][0]["dbSizeBefore"].as_u64() > Some(8 * MEBIBYTE)
            && done["members"][0]["dbSize"].as_u64() < Some(3 * MEBIBYTE)
    );
    assert_ne!(etcd.ctl.leader(), 0);
    monitor.assert_no_harm();
    assert!(etcd.event("CommandRun", "StatefulSet").ends_with("admin ran: kubectl etcd defrag"));
    etcd.dry_run("delete pod etcd-1").succeeds();
}

#[test]
fn no_member_pauses_while_another_is_down_and_none_may_go_while_one_pauses() {
    let etcd = EtcdSet::of(3);
    assert!(churn(&etcd.ctl, 6));
    compact(&etcd.ctl);
    etcd.ctl.make_leader(0);

    etcd.crash_minority(&[2]);
    etcd.assert_refused("defrag --yes", ONE_OF_THREE);
    assert!(status(&etcd.ctl, 1, "dbSize") > 6 * MEBIBYTE);
    etcd.revive(2);
    etcd.wait_until_whole();

    // The plugin waits for a reply that never comes, and is killed.
    etcd.lose_reply_to(1, DEFRAGMENT);
    let run = etcd.plugin_command("defrag --yes").spawn();
    eventually("etcd-1 has been asked", || etcd.has_lost_a_reply(1));
    etcd.dry_run("delete pod etcd-2").denied_with(ONE_OF_THREE);
    etcd.kill_and_unlock(run);

    let directory = tempfile::tempdir().unwrap();
    etcd.agreeing_to(Status::of(&etcd, 0).finding("unfinished-command").commands(), directory.path())
        .run()
        .succeeds();
    assert!((0..3).all(|ordinal| status(&etcd.ctl, ordinal, "dbSize") < 3 * MEBIBYTE));
    etcd.dry_run("delete pod etcd-2").succeeds();
}

#[test]
fn the_command_that_status_prints_ends_a_nospace_alarm() {
    let etcd = Layout::of(3).flag("quota-backend-bytes", &(12 * MEBIBYTE).to_string()).start();
    eventually("the alarm is raised", || {
        !churn(&etcd.ctl, 1) && etcd.ctl.run("alarm list").contains("NOSPACE")
    });

    etcd.plugin("status").exits(4).says("refuses writes, although it has quorum");
    etcd.plugin("list --fail-on critical").exits(4).says("critical:alarm");
    etcd.dry_run("set env sts/etcd A=b").warns("the rollout will stall");

    let (status, directory) = (Status::of(&etcd, 4), tempfile::tempdir().unwrap());
    assert_eq!(
        (status.findings[0].code.as_str(), status.findings[0].commands().lines().count()),
        ("alarm", 1)
    );
    etcd.agreeing_to(status.findings[0].commands(), directory.path())
        .run()
        .succeeds()
        .says("must list again");
    assert!(churn(&etcd.ctl, 2));
    etcd.follow("runbooks.md", "The database is full", directory.path()).run().succeeds();
    etcd.follow("runbooks.md", "Running etcdctl", directory.path()).run().succeeds().says("/etcd-2 |");

    assert_eq!(etcd.ctl.run("alarm list").stdout.trim(), "");
    let item = etcd.plugin("list --fail-on warning -o json").succeeds().json()["items"][0].take();
    assert_eq!((&item["guarded"], &item["refusesWrites"]), (&json!("yes"), &json!(false)), "{item:#}");
}

#[test]
fn the_alarm_stays_while_there_is_no_room() {
    let etcd = Layout::of(1).flag("quota-backend-bytes", "4096").start();
    etcd.plugin("status").exits(4).says("The next write raises");
    etcd.ctl.on(0, "put key value").fails().says("database space exceeded");

    etcd.plugin("defrag --compact --yes")
        .exits(1)
        .says("still refuses writes")
        .says("raise --quota-backend-bytes");
    etcd.ctl.run("alarm list").says("NOSPACE");
}

#[test]
fn it_works_with_endpoints_and_on_machines() {
    let hosts = Hosts::start(Sandbox::unguarded(), 3);
    assert!(churn(&hosts.ctl, 5));
    let defrag = Command::plugin().line("defrag --compact --yes --endpoints").arg(hosts.ctl.endpoint(0));
    let defrag = defrag.args(&hosts.ctl.credentials);
    defrag.clone().run().succeeds().never_says("already compacted");
    assert!((0..3).all(|ordinal| status(&hosts.ctl, ordinal, "dbSize") < 3 * MEBIBYTE));
    defrag.run().succeeds().says("already compacted");
    drop(hosts);

    let workload = Workload::kubeadm(3);
    assert!(churn(&workload.hosts.ctl, 5));
    workload.hosts.plugin("defrag cluster/workload --compact --yes").succeeds();
    assert!((0..3).all(|ordinal| status(&workload.hosts.ctl, ordinal, "dbSize") < 3 * MEBIBYTE));
}
