//! The ways to lose quorum other than scaling.

use etcd_guard_tests::api::at_once;
use etcd_guard_tests::lab::{Etcd, Lab, kubectl};
use etcd_guard_tests::monitor::Monitor;
use etcd_guard_tests::prelude::*;

/// Each Pod is the evicted one twice. The loopback level runs more rounds, which cost less there.
const ROUNDS: usize = 6;

#[test]
fn of_two_deletes_and_an_eviction_sent_at_once_exactly_one_passes() {
    let lab = Lab::shared("races");
    let etcd = Etcd::start(&lab);
    let monitor = Monitor::start(&etcd);

    let mut judged = 0;
    for round in 0..15 {
        let evicts = |ordinal| ordinal == round % 3;
        let replies = at_once(&[0, 1, 2], |&n| if evicts(n) { etcd.evict(n) } else { etcd.delete_pod(n) });

        let passed = replies.iter().filter(|reply| reply.ok()).count();
        assert!(passed <= 1, "round {round}: {replies:#?}");
        // On a busy machine a review, or its probe of a member, can run out of time. Such a round does not count.
        if !replies.iter().any(|reply| is_late(&reply.text) || reply.text.contains("not known to be healthy"))
        {
            assert_eq!(passed, 1, "round {round}: {replies:#?}");
            for (ordinal, reply) in (0..).zip(&replies).filter(|(_, reply)| !reply.ok()) {
                reply.assert_denied(if evicts(ordinal) { 429 } else { 403 }, ONE_OF_THREE);
            }
            judged += 1;
        }
        etcd.wait_until_healthy(3);
        if judged == ROUNDS {
            break;
        }
    }
    assert_eq!(judged, ROUNDS, "too many reviews ran out of time");
    monitor.assert_no_harm();
}

#[test]
fn a_frozen_member_the_pvcs_and_the_service_are_guarded_until_the_namespace_goes() {
    let lab = Lab::shared("guarded");
    let etcd = Etcd::start(&lab);

    etcd.freeze(2);
    etcd.call(0, |mut etcd| async move { etcd.put("two-of-three", "", None).await });
    for change in
        ["delete pod etcd-1", "delete pod etcd-1 --force", "set image pod/etcd-1 etcd=lab.test/pause:1"]
    {
        lab.kubectl(change).denied_with(ONE_OF_THREE).never_says(BLIND);
    }
    lab.kubectl("delete pod etcd-2 --now").succeeds();
    etcd.wait_until_healthy(3);

    lab.kubectl("delete service etcd").denied_with("finds its peers through Service etcd");

    lab.kubectl("delete pvc data-etcd-2 --wait=false").succeeds();
    lab.kubectl("delete pvc data-etcd-1 --wait=false").denied_with(FEW_COPIES);
    lab.plugin("status").succeeds().says("data-etcd-2");

    kubectl("delete namespace guarded --wait=false").run().warns("is running in this namespace");
    eventually("the namespace is gone", || !lab.test_namespaces().contains(&lab.namespace));
}
