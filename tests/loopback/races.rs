//! Requests that each look safe alone.

use std::thread;

use etcd_guard_tests::loopback::{EtcdSet, Layout, Reply, Sandbox};
use etcd_guard_tests::wait::eventually;
use serde_json::json;

use crate::support::*;

fn at_once<const N: usize>(requests: [&(dyn Fn() -> Reply + Sync); N]) -> [Reply; N] {
    thread::scope(|scope| requests.map(|request| scope.spawn(request)).map(|reply| reply.join().unwrap()))
}

/// The index of the one request that passed. The guard itself must have refused the others.
#[track_caller]
fn only_winner(replies: &[Reply]) -> usize {
    let refusals = replies.iter().filter(|reply| reply.text.contains("denied the request")).count();
    assert_eq!(refusals, replies.len() - 1, "{replies:#?}");
    replies.iter().position(Reply::ok).unwrap_or_else(|| panic!("{replies:#?}"))
}

/// Evictions go to one webhook replica, and deletes to the other.
#[test]
fn of_two_deletes_and_an_eviction_exactly_one_passes() {
    let etcd = EtcdSet::of(3);
    for _ in 0..5 {
        (0..3).for_each(|ordinal| etcd.hold(ordinal));
        let before = incarnations(&etcd, 0..3);

        let winner =
            only_winner(&at_once([&|| etcd.delete_pod(0), &|| etcd.evict(1), &|| etcd.delete_pod(2)]));

        (0..3).for_each(|ordinal| etcd.revive(ordinal));
        eventually("the member is replaced", || incarnations(&etcd, 0..3)[winner] != before[winner]);
        etcd.wait_until_whole();
    }
}

#[test]
fn of_three_claim_deletes_exactly_one_passes() {
    let etcd = EtcdSet::of(3);
    let delete =
        |n| etcd.api().send("DELETE", &etcd.path(&format!("persistentvolumeclaims/data-etcd-{n}")), "");
    only_winner(&at_once([&|| delete(0), &|| delete(1), &|| delete(2)]));
}

#[test]
fn of_a_scale_down_and_an_eviction_exactly_one_passes() {
    let etcd = EtcdSet::of(3);
    etcd.hold(0);
    let shrink =
        || etcd.api().send("PATCH", &etcd.path("statefulsets/etcd/scale"), r#"{"spec":{"replicas":2}}"#);
    only_winner(&at_once([&shrink, &|| etcd.evict(0)]));
    etcd.ctl.takes_writes();
}

#[test]
fn a_reservation_outlasts_the_webhook_that_made_it() {
    let etcd = Layout::new(Sandbox::guarded_with(&[]), "etcd", 3).start();
    // The member runs on and its Pod is not terminating, so only the ledger knows that it is about to stop.
    etcd.stop_kubelet(0);
    etcd.api().update(&etcd.pod(0), &json!({"spec": {"activeDeadlineSeconds": 3600}}));

    etcd.guard().restart(&etcd.level);

    assert_denied(&etcd.evict(1), 429, ONE_OF_THREE);
    assert_refused(&etcd, "remove sts/etcd etcd-2 --yes", LOSES_QUORUM);
    assert_admitted(&etcd.evict(0));
}

#[test]
fn a_lease_full_of_nonsense_neither_opens_the_guard_nor_jams_it() {
    let etcd = EtcdSet::of(3);
    etcd.create(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "etcd-guard-sts-etcd", "annotations": {"etcd-guard.io/ledger": "{\"version\": ["}},
    }));
    etcd.kubectl("scale sts/etcd --replicas 1").fails().says("denied the request");

    etcd.kubectl("delete lease etcd-guard-sts-etcd").succeeds();
    assert_admitted(&etcd.delete_pod(0));
}
