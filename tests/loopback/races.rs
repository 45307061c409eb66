//! Requests that each look safe alone.
//!
//! The members run on throughout each race, so that no request is denied merely because one is down.

use std::sync::atomic::{AtomicBool, Ordering};

use etcd_guard_tests::api::{Reply, at_once};
use etcd_guard_tests::cleanup::Finally;
use etcd_guard_tests::loopback::{EtcdSet, Layout, Sandbox};
use etcd_guard_tests::prelude::*;
use serde_json::json;

/// A request, the member that it takes, and the code with which it is denied.
type Contender<'a> = (&'a (dyn Fn() -> Reply + Sync), u8, u16);

/// The member of the one request that passed. The others must be denied for `reason`, and because of that one.
#[track_caller]
fn only_winner(contenders: &[Contender], reason: &str, winner_is: &str) -> u8 {
    let replies = at_once(contenders, |(send, ..)| verdict(send));
    let (passed, denied): (Vec<_>, Vec<_>) = contenders.iter().zip(&replies).partition(|(_, it)| it.ok());
    let [(&(_, winner, _), _)] = passed[..] else { panic!("not exactly one passed: {replies:#?}") };
    for (&(.., code), reply) in denied {
        reply.assert_denied(code, reason);
        reply.assert_denied(code, &format!("Not counted: etcd-{winner} {winner_is}."));
        assert!(!reply.text.contains(BLIND), "{reply:?}");
    }
    winner
}

/// Evictions go to one webhook replica, and deletes to the other.
#[test]
fn of_two_deletes_and_an_eviction_exactly_one_passes() {
    let etcd = EtcdSet::of(3);
    let contenders: [Contender; 3] =
        [(&|| etcd.delete_pod(0), 0, 403), (&|| etcd.evict(1), 1, 429), (&|| etcd.delete_pod(2), 2, 403)];
    for _ in 0..10 {
        (0..3).for_each(|ordinal| etcd.stop_kubelet(ordinal));
        let before = etcd.incarnations(0..3);

        let winner = only_winner(&contenders, ONE_OF_THREE, "is leaving");

        (0..3).for_each(|ordinal| etcd.revive(ordinal));
        etcd.wait_until_whole();
        let restarted = (0..3).filter(|&n| etcd.incarnation(n) != before[usize::from(n)]);
        assert_eq!(restarted.collect::<Vec<_>>(), [winner]);
    }
}

/// Dry runs keep the webhook busy, so that each request finds a look at the etcd under way.
#[test]
fn a_review_never_goes_by_a_look_from_before_it_arrived() {
    let etcd = EtcdSet::of(3);
    let dry_run = || etcd.api().send("DELETE", &etcd.path("pods/etcd-0?dryRun=All"), "");
    let has_ended = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _end = Finally(|| has_ended.store(true, Ordering::Relaxed));
        for _ in 0..4 {
            scope.spawn(|| {
                (0..2000).take_while(|_| !has_ended.load(Ordering::Relaxed)).for_each(|_| _ = dry_run())
            });
        }
        assert!(verdict(dry_run).ok());
        etcd.stop_kubelet(1);

        assert!(verdict(|| etcd.delete_pod(1)).ok());

        verdict(|| etcd.delete_pod(2)).assert_denied(403, "etcd-1 is leaving");
        verdict(dry_run).assert_denied(403, "etcd-1 is leaving");
    });
}

#[test]
fn of_three_pvc_deletes_exactly_one_passes() {
    let etcd = EtcdSet::of(3);
    let pvc = |ordinal| format!("persistentvolumeclaims/data-etcd-{ordinal}");
    let delete = |ordinal| etcd.api().send("DELETE", &etcd.path(&pvc(ordinal)), "");
    let contenders: [Contender; 3] =
        [(&|| delete(0), 0, 403), (&|| delete(1), 1, 403), (&|| delete(2), 2, 403)];

    let winner = only_winner(&contenders, FEW_COPIES, "is losing its volume");

    let terminating = (0..3).filter(|&n| etcd.get(&pvc(n))["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(terminating.collect::<Vec<_>>(), [winner]);
}

#[test]
fn of_a_scale_down_and_an_eviction_exactly_one_passes() {
    let etcd = EtcdSet::of(3);
    (0..3).for_each(|ordinal| etcd.stop_kubelet(ordinal));
    let shrink =
        || etcd.api().send("PATCH", &etcd.path("statefulsets/etcd/scale"), r#"{"spec":{"replicas":2}}"#);

    let winner = only_winner(&[(&shrink, 2, 403), (&|| etcd.evict(0), 0, 429)], ONE_OF_THREE, "is leaving");

    let stopped = etcd.incarnation(winner);
    (0..3).for_each(|ordinal| etcd.revive(ordinal));
    eventually("the winner's member has stopped", || etcd.incarnation(winner) != stopped);
    etcd.ctl.takes_writes();
}

#[test]
fn a_reservation_outlasts_the_webhook_that_made_it() {
    let etcd = Layout::new(Sandbox::guarded_with(&[]), "etcd", 3).start();
    verdict(|| etcd.evict_dry_run(1)).assert_admitted();
    etcd.plugin("remove sts/etcd etcd-2 --dry-run").succeeds();
    // The member stays healthy and its Pod is not terminating, so only the ledger knows that it is about to stop.
    etcd.api().update(&etcd.pod(0), &json!({"spec": {"activeDeadlineSeconds": 3600}}));

    etcd.guard().restart(&etcd.level);

    let denial = verdict(|| etcd.evict(1));
    denial.assert_denied(429, ONE_OF_THREE);
    denial.assert_denied(429, "Not counted: etcd-0 is leaving.");
    Status::of(&etcd, 0).counts(3, 3);
    etcd.assert_refused("remove sts/etcd etcd-2 --yes", ONE_OF_TWO);
    verdict(|| etcd.evict(0)).assert_admitted();
}

#[test]
fn a_lease_full_of_nonsense_neither_opens_the_guard_nor_jams_it() {
    let etcd = EtcdSet::of(3);
    let lease = etcd.create(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "etcd-guard-sts-etcd"},
    }));
    let spoil = || {
        let nonsense = json!({"etcd-guard.io/ledger": "{\"version\": ["});
        etcd.api().update(&lease, &json!({"metadata": {"annotations": nonsense}}));
    };

    spoil();
    etcd.kubectl("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE).never_says(BLIND);

    // That review has stored a new ledger.
    spoil();
    etcd.api().update(&etcd.pod(0), &json!({"spec": {"activeDeadlineSeconds": 3600}}));
    verdict(|| etcd.delete_pod(1)).assert_denied(403, "Not counted: etcd-0 is leaving.");

    etcd.kubectl("delete lease etcd-guard-sts-etcd").succeeds();
    verdict(|| etcd.delete_pod(0)).assert_admitted();
}
