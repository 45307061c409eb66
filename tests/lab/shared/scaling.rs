//! Changing the size of a StatefulSet, with kubectl and with the plugin.

use std::time::{Duration, Instant};

use etcd_guard_tests::lab::{Etcd, Lab};
use etcd_guard_tests::monitor::Monitor;
use etcd_guard_tests::prelude::*;

#[test]
fn kubectl_is_denied_what_would_break_etcd_unless_it_is_allowed() {
    let lab = Lab::shared("denials");
    let etcd = Etcd::start(&lab);
    let before = etcd.snapshot();

    for (change, reason) in [
        ("scale sts/etcd --replicas 1", ONE_OF_THREE),
        ("scale sts/etcd --replicas 0", LAST_MEMBER),
        (r#"patch sts/etcd -p {"spec":{"replicas":1}}"#, ONE_OF_THREE),
        (r#"patch sts/etcd -p {"spec":{"ordinals":{"start":2}}}"#, ONE_OF_THREE),
        ("delete sts/etcd", LAST_MEMBER),
    ] {
        let output = lab.kubectl(change);
        output.denied_with(&format!("etcd denials/etcd {reason}")).never_says(BLIND);
        output.says("kubectl etcd allow sts/etcd -n denials");
    }
    // Run for real, an admitted scale would end the test.
    let scale_to_one = || lab.kubectl("scale sts/etcd --replicas 1 --dry-run=server");
    scale_to_one().denied_with("kubectl etcd scale sts/etcd -n denials --replicas 1");
    assert_eq!(etcd.snapshot(), before);

    let asked = Instant::now();
    lab.plugin("allow sts/etcd --for 10s").succeeds();
    scale_to_one().succeeds();
    eventually("the override has lapsed", || Some(scale_to_one()).filter(|output| !output.ok()))
        .denied_with(ONE_OF_THREE);
    assert!(asked.elapsed() >= Duration::from_secs(9), "it lapsed after {:?}", asked.elapsed());
    lab.plugin("allow sts/etcd --for 0").succeeds();

    let pods = etcd.incarnations(0..3);
    lab.kubectl("annotate sts/etcd note=hello").succeeds();
    lab.kubectl("delete sts/etcd --cascade=orphan").succeeds();
    etcd.assert_voters(3);
    assert_eq!(etcd.incarnations(0..3), pods);
}

#[test]
fn the_plugin_grows_and_shrinks_etcd_under_a_writing_client() {
    let lab = Lab::shared("scaling");
    let etcd = Etcd::start(&lab);
    let monitor = Monitor::start(&etcd);
    let (spec, pods, untouched) = (etcd.spec_without_replicas(), etcd.incarnations(0..3), etcd.snapshot());
    assert_eq!(Status::once_healthy(lab.plugin_command("status"), 3).fault_tolerance, 1);

    lab.plugin("scale sts/etcd --replicas 5 --dry-run").succeeds().says("etcd-4");
    lab.plugin("scale sts/etcd --replicas 5").exits(3).says("--yes");
    assert_eq!(etcd.snapshot(), untouched);

    lab.plugin("scale sts/etcd --replicas 5 --yes").succeeds();
    etcd.assert_voters(5);
    assert_eq!(etcd.incarnations(0..3), pods, "a member was restarted");
    assert_eq!(etcd.spec_without_replicas(), spec);

    // The hardest member to remove is the leader.
    lab.plugin("move-leader sts/etcd etcd-4").succeeds();
    let leader = etcd.call(4, |mut etcd| async move { etcd.status().await }).leader();
    assert_eq!(Some(leader), etcd.members().id_of("etcd-4"));
    lab.plugin("remove sts/etcd etcd-4 --yes").succeeds();
    etcd.assert_voters(4);
    assert_eq!(etcd.members().id_of("etcd-4"), None);

    lab.plugin("scale sts/etcd --replicas 1 --yes").succeeds();
    etcd.assert_voters(1);

    let alone = etcd.snapshot();
    lab.plugin("remove sts/etcd etcd-0 --yes").exits(3).says(LAST_MEMBER);
    lab.plugin("scale sts/etcd --replicas 3 --yes").exits(3).says("--delete-data");
    assert_eq!(etcd.snapshot(), alone);

    lab.plugin("scale sts/etcd --replicas 3 --yes --delete-data").succeeds();
    etcd.assert_voters(3);
    assert_eq!(etcd.spec_without_replicas(), spec);
    monitor.assert_no_harm();
}

#[test]
fn a_scale_that_is_killed_at_every_step_finishes_when_run_again() {
    let lab = Lab::shared("kills");
    let etcd = Etcd::start(&lab);
    let monitor = Monitor::start(&etcd);
    let (spec, pods) = (etcd.spec_without_replicas(), etcd.incarnations(0..3));

    for replicas in [5, 3] {
        let kills = etcd.run_with_kills(&format!("scale sts/etcd --replicas {replicas} --yes"), || {});
        assert!(kills >= 2, "scaling to {replicas} was interrupted only {kills} times");
        etcd.assert_voters(replicas);
        assert_eq!(etcd.spec_without_replicas(), spec);
        etcd.assert_nothing_of_ours_is_left();
    }

    // Once more, and this time the next plugin has to wait for the dead one's lock to lapse.
    let grow = lab.plugin_command("scale sts/etcd --replicas 4 --yes --delete-data");
    let mut first = grow.clone().spawn();
    eventually("a learner is added", || first.has_ended() || etcd.members().learner().is_some());
    assert!(!first.has_ended(), "{:?}", first.output());
    drop(first);
    let holder = etcd.lock_holder().expect("the plugin held a lock");
    grow.run().succeeds().says(&holder);
    etcd.assert_voters(4);

    assert_eq!(etcd.spec_without_replicas(), spec);
    assert_eq!(etcd.incarnations(0..3), pods, "a member was restarted");
    monitor.assert_no_harm();
}
