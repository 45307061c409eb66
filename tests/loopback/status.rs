//! The commands that only look: `status`, `list` and `endpoints`.

use etcd_guard_tests::command::Signal;
use etcd_guard_tests::loopback::{EtcdSet, Layout, Sandbox};
use etcd_guard_tests::prelude::*;
use serde_json::Value;

#[test]
fn status_of_a_healthy_etcd_agrees_with_etcd() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.make_leader(1);

    let status = Status::of(&etcd, 0);

    assert!(status.counts(3, 3).quorum && status.fault_tolerance == 1, "{status:#?}");
    assert_eq!(status.findings.iter().map(|it| &it.code).collect::<Vec<_>>(), ["second-cluster"]);
    for member in etcd.ctl.members().iter() {
        let shown = status.member(&member.name);
        assert_eq!(u64::from_str_radix(&shown.id, 16), Ok(member.id));
        assert_eq!(
            (shown.health.as_str(), shown.learner, shown.leader),
            ("healthy", false, member.name == "etcd-1")
        );
    }
    let table = etcd.plugin("status");
    table.succeeds().says(&etcd.ctl.member(2).hex_id()).never_says("\x1b[");
    assert!(table.stdout.lines().take(3).any(|line| line.to_lowercase().contains("quorum")), "{table:?}");
    let yaml: Value = serde_saphyr::from_str(&etcd.plugin("status -o yaml").succeeds().stdout).unwrap();
    assert_eq!(yaml["healthyVoters"], 3);
    assert_eq!(etcd.get("leases")["items"].as_array().unwrap().len(), 0, "looking writes nothing");
}

#[test]
fn a_target_is_accepted_in_every_spelling() {
    let etcd = EtcdSet::of(1);
    for target in ["", "etcd", "sts/etcd", "statefulset/etcd", "statefulsets/etcd", "statefulsets.apps/etcd"]
    {
        Status::from(etcd.plugin(&format!("status {target} -o json")).succeeds()).counts(1, 1);
    }
}

#[test]
fn status_exits_4_with_a_member_down_and_5_without_quorum() {
    let etcd = EtcdSet::of(3);

    etcd.crash_minority(&[2]);
    let status = Status::of(&etcd, 4);
    assert!(status.counts(2, 3).quorum && status.fault_tolerance == 0, "{status:#?}");
    assert_eq!(status.member("etcd-2").health, "down");
    status.finding("member-down");

    etcd.crash(1);
    let status = Status::of(&etcd, 5);
    assert!(!status.counts(0, 3).quorum, "{status:#?}");
    status.finding("no-quorum");
}

#[test]
fn a_member_that_hangs_is_unknown_and_the_rest_is_still_shown() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.make_leader(0);
    etcd.freeze(2);

    let status = Status::from(etcd.plugin("status -o json").exits(4).took_under(PROMPTLY));

    assert_eq!(status.counts(2, 3).member("etcd-2").health, "unknown");
    status.finding("member-unknown");
}

#[test]
fn a_member_behind_a_stopped_kubelet_is_unknown_and_repair_keeps_it() {
    let etcd = EtcdSet::of(3);
    let before = etcd.snapshot();
    etcd.stop_kubelet(2);

    assert_eq!(Status::of(&etcd, 4).member("etcd-2").health, "unknown");
    let repair = etcd.plugin("repair --yes --delete-data --grace 0s");

    assert_eq!(etcd.snapshot(), before, "{repair:?}");
    repair.succeeds().says("Left etcd-2 alone");
}

#[test]
fn with_no_member_in_reach_status_is_blind_and_does_not_report_lost_quorum() {
    let etcd = EtcdSet::of(3);
    (0..3).for_each(|ordinal| etcd.stop_kubelet(ordinal));
    let status = Status::of(&etcd, 1);
    status.finding("blind");
    assert!(status.findings.iter().all(|finding| finding.code != "no-quorum"), "{status:#?}");
}

#[test]
fn an_alarm_that_outlived_its_member_is_shown() {
    let etcd = Layout::of(3).flag("quota-backend-bytes", "65536").start();
    etcd.ctl.on(2, &format!("put big {}", "x".repeat(100_000))).fails().says("database space exceeded");
    // A member with this alarm still votes.
    Status::of(&etcd, 4).counts(3, 3).finding("alarm");

    etcd.ctl.remove(2);
    etcd.kubectl("scale sts/etcd --replicas 2").succeeds();

    let status = Status::from(etcd.plugin("status -o json").exits(4).took_under(PROMPTLY));
    assert!(status.finding("alarm").message.contains("NOSPACE"), "{status:#?}");
}

#[test]
fn advice_leaves_the_exit_code_alone() {
    let etcd = EtcdSet::of(2);
    for ordinal in 0..2 {
        let node = etcd.node(ordinal);
        etcd.kubectl(&format!("label node {node} topology.kubernetes.io/zone=one --overwrite")).succeeds();
    }
    let status = Status::of(&etcd, 0);
    assert_eq!(status.fault_tolerance, 0);
    assert!(status.finding("even-size").fix.as_ref().unwrap().contains("kubectl etcd scale"), "{status:#?}");
    status.finding("one-zone");
}

#[test]
fn watch_follows_a_change_until_it_is_interrupted() {
    let etcd = EtcdSet::of(3);
    let mut watch = etcd.plugin_command("status --watch").spawn();
    watch.wait_until_it_says("etcd-2");
    watch.output().never_says("down");

    etcd.crash(2);
    watch.wait_until_it_says("down");

    watch.signal(Signal::Interrupt);
    watch.wait().succeeds().never_says("panicked");
}

#[test]
fn list_shows_etcd_and_nothing_else() {
    let etcd = Layout::new(Sandbox::guarded(), "vault-store", 1).start();
    etcd.create(idle_set("web", &serde_json::json!({"name": "web", "image": "loopback.test/web:1"})));
    etcd.plugin("list").succeeds().says("vault-store").never_says("web");
}

#[test]
fn endpoints_lists_the_live_voters() {
    let etcd = EtcdSet::of(3);
    let listed = || {
        let mut urls: Vec<_> =
            etcd.plugin("endpoints").succeeds().stdout.trim().split(',').map(String::from).collect();
        urls.sort();
        urls
    };
    assert_eq!(listed(), [0, 1, 2].map(|ordinal| etcd.ctl.endpoint(ordinal)));

    etcd.crash_minority(&[1]);
    assert_eq!(listed(), [0, 2].map(|ordinal| etcd.ctl.endpoint(ordinal)));
}

#[test]
fn endpoints_from_the_spec_need_no_member() {
    let etcd = EtcdSet::of(2);
    let live = etcd.plugin("endpoints").succeeds().stdout.clone();
    (0..2).for_each(|ordinal| etcd.crash(ordinal));

    etcd.plugin("endpoints").exits(1);
    assert_eq!(etcd.plugin("endpoints --from-spec").succeeds().stdout, live);
}

#[test]
fn commands_take_the_only_etcd_and_say_who_ran_them() {
    let etcd = Layout::of(3).edit_container(|it| it["image"] = "loopback.test/etcd:3.5.16".into()).start();
    etcd.ctl.make_leader(0);
    let commands = || {
        let events = etcd.list("events?fieldSelector=reason%3DCommandRun");
        Vec::from_iter(events.iter().map(|it| it["message"].as_str().unwrap().to_owned()))
    };

    etcd.plugin("move-leader sts/etcd etcd-1 --dry-run").succeeds().says("etcd-1 would lead");
    etcd.plugin("scale --replicas 2 --dry-run").succeeds().says("Remove etcd-2");
    etcd.dry_run("set image sts/etcd etcd=loopback.test/etcd:3.7.0").warns("to 3.6 before 3.7.0");
    assert_eq!((etcd.ctl.leader(), commands().len()), (0, 0));

    for line in ["move-leader sts/etcd etcd-1", "scale --replicas 2 --yes", "allow sts/etcd --for 5m"] {
        etcd.plugin(&format!("{line} --as dana --as-group system:masters")).succeeds();
    }
    let mut recorded = commands();
    recorded.sort();
    assert_eq!(
        recorded,
        ["allow --for 5m", "move-leader etcd-1", "scale --replicas 2"]
            .map(|it| format!("dana ran: kubectl etcd {it}"))
    );
    etcd.plugin("list").succeeds().says("overridden");
}
