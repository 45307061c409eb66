//! Changing the size of a StatefulSet, with kubectl and with the plugin.

use std::time::{Duration, Instant};

use etcd_guard_tests::wait::{PATIENCE, eventually};

use crate::harness::etcd::Etcd;
use crate::harness::lab::{BLIND, LOST_QUORUM, Lab, reports_healthy};
use crate::harness::witness::Witness;

const FIRST_THREE: &[&str] = &["etcd-0", "etcd-1", "etcd-2"];
const LAST_MEMBER: &str = "would lose its last member";

#[test]
fn kubectl_is_denied_what_would_break_etcd_unless_it_is_allowed() {
    let lab = Lab::enter("denials");
    let etcd = Etcd::start(&lab);
    let before = etcd.state();

    for (change, reason) in [
        ("scale sts/etcd --replicas 1", LOST_QUORUM),
        ("scale sts/etcd --replicas 0", LAST_MEMBER),
        (r#"patch sts/etcd -p {"spec":{"replicas":1}}"#, LOST_QUORUM),
        (r#"patch sts/etcd -p {"spec":{"ordinals":{"start":2}}}"#, LOST_QUORUM),
        ("delete sts/etcd", LAST_MEMBER),
    ] {
        let output = lab.kubectl(change).run();
        output.denied_with(&format!("etcd denials/etcd {reason}")).never_says(BLIND);
        output.says("kubectl etcd allow sts/etcd -n denials");
    }
    // Run for real, an admitted scale would end the test.
    let scale_to_one = || lab.kubectl("scale sts/etcd --replicas 1 --dry-run=server").run();
    scale_to_one().denied_with("kubectl etcd scale sts/etcd -n denials --replicas 1");
    assert_eq!(etcd.state(), before);

    let asked = Instant::now();
    lab.plugin("allow sts/etcd --for 10s").run().succeeds();
    scale_to_one().succeeds();
    eventually("the override has lapsed", || Some(scale_to_one()).filter(|output| !output.ok()))
        .denied_with(LOST_QUORUM);
    assert!(asked.elapsed() >= Duration::from_secs(9), "it lapsed after {:?}", asked.elapsed());
    lab.plugin("allow sts/etcd --for 0").run().succeeds();

    let pods = etcd.incarnations(FIRST_THREE);
    lab.kubectl("annotate sts/etcd note=hello").run().succeeds();
    lab.kubectl("delete sts/etcd --cascade=orphan").run().succeeds();
    etcd.assert_voters(3);
    assert_eq!(etcd.incarnations(FIRST_THREE), pods);
}

#[test]
fn the_plugin_grows_and_shrinks_etcd_under_a_writing_client() {
    let lab = Lab::enter("scaling");
    let etcd = Etcd::start(&lab);
    let witness = Witness::start(&etcd);
    let (spec, pods, untouched) =
        (etcd.spec_without_replicas(), etcd.incarnations(FIRST_THREE), etcd.state());
    assert_eq!(reports_healthy(lab.plugin("status"), 3)["faultTolerance"], 1);

    lab.plugin("scale sts/etcd --replicas 5 --dry-run").run().succeeds().says("etcd-4");
    lab.plugin("scale sts/etcd --replicas 5").run().exits(3).says("--yes");
    assert_eq!(etcd.state(), untouched);

    lab.plugin("scale sts/etcd --replicas 5 --yes").run().succeeds();
    etcd.assert_voters(5);
    assert_eq!(etcd.incarnations(FIRST_THREE), pods, "a member was restarted");
    assert_eq!(etcd.spec_without_replicas(), spec);

    // The hardest member to remove is the leader.
    lab.plugin("move-leader sts/etcd etcd-4").run().succeeds();
    let leader = etcd.call("etcd-4", |mut etcd| async move { etcd.status().await }).leader();
    assert_eq!(Some(leader), etcd.members().id_of("etcd-4"));
    lab.plugin("remove sts/etcd etcd-4 --yes").run().succeeds();
    etcd.assert_voters(4);
    assert_eq!(etcd.members().id_of("etcd-4"), None);

    lab.plugin("scale sts/etcd --replicas 1 --yes").run().succeeds();
    etcd.assert_voters(1);

    let alone = etcd.state();
    lab.plugin("remove sts/etcd etcd-0 --yes").run().exits(3).says(LAST_MEMBER);
    lab.plugin("scale sts/etcd --replicas 3 --yes").run().exits(3).says("--delete-data");
    assert_eq!(etcd.state(), alone);

    lab.plugin("scale sts/etcd --replicas 3 --yes --delete-data").run().succeeds();
    etcd.assert_voters(3);
    assert_eq!(etcd.spec_without_replicas(), spec);
    witness.assert_no_harm();
}

#[test]
fn a_scale_that_is_killed_at_every_step_finishes_when_run_again() {
    let lab = Lab::enter("kills");
    let etcd = Etcd::start(&lab);
    let witness = Witness::start(&etcd);
    let (spec, pods) = (etcd.spec_without_replicas(), etcd.incarnations(FIRST_THREE));

    for replicas in [5, 3] {
        let kills = scale_with_kills(&etcd, replicas);
        assert!(kills >= 2, "scaling to {replicas} was interrupted only {kills} times");
        etcd.assert_voters(replicas);
        assert_eq!(etcd.spec_without_replicas(), spec);
    }

    // Once more, and this time the next plugin has to wait for the dead one's lock to lapse.
    let grow = lab.plugin("scale sts/etcd --replicas 4 --yes --delete-data");
    let mut first = grow.clone().spawn();
    eventually("a learner is added", || first.has_ended() || etcd.members().has_learner());
    assert!(!first.has_ended(), "{:?}", first.output());
    drop(first);
    let holder = lab.kubectl("get lease etcd-guard-sts-etcd -o jsonpath={.spec.holderIdentity}").run().stdout;
    assert!(!holder.is_empty(), "the plugin held no lock");
    grow.run().succeeds().says(&holder);
    etcd.assert_voters(4);

    assert_eq!(etcd.spec_without_replicas(), spec);
    assert_eq!(etcd.incarnations(FIRST_THREE), pods, "a member was restarted");
    witness.assert_no_harm();
}

/// Runs `scale` again and again, killing each run as soon as anything has changed. Returns how often it did.
fn scale_with_kills(etcd: &Etcd, replicas: usize) -> usize {
    for kills in 0..40 {
        let before = etcd.state();
        let mut run = etcd.lab.plugin(&format!("scale sts/etcd --replicas {replicas} --yes")).spawn();
        // No pause between looks: some steps are milliseconds apart.
        while !run.has_ended() && etcd.state() == before {
            assert!(run.output().took < PATIENCE, "it makes no progress: {:?}", run.output());
        }
        if run.has_ended() {
            run.wait().succeeds();
            return kills;
        }
        etcd.kill_and_unlock(run);
    }
    panic!("scaling to {replicas} keeps changing things, and does not finish");
}
