//! `remove` and `move-leader`.

use etcd_guard_tests::loopback::EtcdSet;
use etcd_guard_tests::prelude::*;

#[test]
fn remove_takes_the_top_member_by_any_of_its_names_but_never_the_last() {
    let etcd = EtcdSet::of(5);
    let id = |ordinal| etcd.ctl.member(ordinal).id;
    let names = [
        (4, "etcd-4".to_owned()),
        (3, format!("{:x}", id(3))),
        (2, format!("0x{:X}", id(2))),
        (1, etcd.node(1)),
    ];

    for (left, name) in names {
        etcd.plugin(&format!("remove sts/etcd {name} --yes")).succeeds();
        assert_eq!((etcd.ctl.voters(), etcd.replicas()), (pod_names(left), left));
    }

    etcd.assert_refused("remove sts/etcd etcd-0 --yes", LAST_MEMBER);
    etcd.ctl.takes_writes();
}

#[test]
fn for_a_middle_member_remove_points_to_replace() {
    let etcd = EtcdSet::of(3);
    etcd.assert_refused("remove sts/etcd etcd-1 --yes", "kubectl etcd replace");
}

#[test]
fn the_leader_hands_over_before_it_is_removed() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.make_leader(2);
    let handover = format!("received MsgTimeoutNow from {}", etcd.ctl.member(2).hex_id());
    let handovers =
        || etcd.kubectl("logs -l app=etcd --tail=-1").succeeds().stdout.matches(&handover).count();
    let before = handovers();

    etcd.plugin("remove sts/etcd etcd-2 --yes").succeeds();

    assert_eq!(etcd.ctl.voters(), pod_names(2));
    eventually("its Pod is gone", || etcd.pod(2).is_null());
    assert_eq!(handovers(), before + 1);
}

#[test]
fn with_two_of_five_dead_the_dead_can_be_removed() {
    let etcd = EtcdSet::of(5);
    etcd.crash_minority(&[3, 4]);
    etcd.plugin("remove sts/etcd etcd-4 --yes").succeeds();
    etcd.plugin("remove sts/etcd etcd-3 --yes").succeeds();
    assert_eq!(etcd.ctl.voters(), pod_names(3));
}

#[test]
fn a_removal_that_would_lose_quorum_or_has_none_is_refused() {
    let etcd = EtcdSet::of(3);
    etcd.crash_minority(&[0]);
    etcd.assert_refused("remove sts/etcd etcd-2 --yes", ONE_OF_TWO);

    etcd.crash(2);
    etcd.plugin("remove sts/etcd etcd-2 --yes").exits(3).says("has no quorum");
    assert_eq!(etcd.replicas(), 3);
}

#[test]
fn a_member_that_hangs_can_be_removed_by_name() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.make_leader(0);
    etcd.freeze(2);
    etcd.plugin("remove sts/etcd etcd-2 --yes").succeeds();
    eventually("its Pod is gone", || etcd.pod(2).is_null());
    assert_eq!(etcd.ctl.voters(), pod_names(2));
}

#[test]
fn a_removal_that_times_out_yet_took_effect_is_a_success() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.make_leader(0);
    // etcd itself never refuses to remove a member that is down, so the first request is the one that counts.
    etcd.crash(2);
    let request = member_remove_request(etcd.ctl.member(2).id);
    (0..2).for_each(|survivor| etcd.lose_reply_to(survivor, &request));

    etcd.plugin("remove sts/etcd etcd-2 --yes").succeeds();

    assert!((0..2).any(|survivor| etcd.has_lost_a_reply(survivor)));
    assert_eq!((etcd.ctl.voters(), etcd.replicas()), (pod_names(2), 2));
}

/// In protobuf: field 1, then the ID as a varint.
fn member_remove_request(mut id: u64) -> Vec<u8> {
    let mut bytes = vec![0x08];
    while id >= 0x80 {
        bytes.push(id as u8 | 0x80);
        id >>= 7;
    }
    bytes.push(id as u8);
    bytes
}

#[test]
fn move_leader_goes_to_the_named_member_or_any_other_but_never_a_dead_one() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.make_leader(0);

    etcd.plugin("move-leader sts/etcd etcd-1").succeeds();
    assert_eq!(etcd.ctl.leader(), 1);

    etcd.crash(2);
    etcd.plugin("move-leader sts/etcd etcd-2").exits(3).says("etcd-2").took_under(PROMPTLY);
    etcd.plugin("move-leader sts/etcd").succeeds();
    assert_eq!(etcd.ctl.leader(), 0);
}
