//! Requests that erase a member's data.

use etcd_guard_tests::loopback::{EtcdSet, Layout};
use etcd_guard_tests::prelude::*;

#[test]
fn of_two_pvc_deletes_the_second_is_denied_and_status_names_the_first() {
    let etcd = EtcdSet::of(3);

    etcd.kubectl("delete pvc data-etcd-0 --wait=false").succeeds();
    etcd.kubectl("delete pvc data-etcd-1 --wait=false").denied_with(FEW_COPIES);

    let status = Status::of(&etcd, 0);
    assert!(status.finding("terminating-claim").message.contains("data-etcd-0"), "{status:#?}");
}

#[test]
fn the_only_copy_of_a_sole_member_is_kept_even_when_it_is_down() {
    let etcd = EtcdSet::of(1);
    etcd.kubectl("delete pvc data-etcd-0 --wait=false").denied_with(LAST_COPY);
    etcd.crash(0);
    etcd.kubectl("delete pvc data-etcd-0 --wait=false").denied_with(LAST_COPY);
}

#[test]
fn when_two_members_are_back_on_empty_pvcs_the_third_pvc_is_kept() {
    let etcd = EtcdSet::of(3);
    // A real request lets the ledger see each member on its volume.
    etcd.delete_pods("etcd-1").succeeds();
    etcd.wait_until_whole();
    etcd.lose_pvc(1);
    etcd.lose_pvc(2);

    etcd.kubectl("delete pvc data-etcd-0 --wait=false").denied_with(LAST_COPY);
}

#[test]
fn when_two_members_are_back_on_empty_dirs_the_third_pod_is_kept() {
    let etcd = Layout::of(3).on_empty_dir().start();
    etcd.hold(1);
    etcd.hold(2);
    etcd.delete_pods("etcd-1").succeeds();
    etcd.behind_the_guards_back(|| _ = etcd.delete_pods("etcd-2").succeeds());
    eventually("both Pods are back", || [1, 2].iter().all(|&n| etcd.pod(n)["status"]["podIP"].is_string()));

    etcd.kubectl("delete pod etcd-0").denied_with(LAST_COPY);
}

#[test]
fn the_pvc_of_a_removed_member_may_go() {
    let etcd = EtcdSet::of(2);
    etcd.ctl.remove(1);
    etcd.kubectl("scale sts/etcd --replicas 1").succeeds();
    etcd.kubectl("delete pvc data-etcd-1").succeeds();
}
