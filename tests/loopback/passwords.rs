//! Password authentication. From 3.5.28 on, as in 3.6, even a member's status takes a login.

use etcd_guard_tests::loopback::{Authority, EtcdSet, Layout};
use etcd_guard_tests::prelude::*;
use serde_json::json;

use crate::layouts::assert_understood;

fn locked(layout: Layout) -> EtcdSet {
    let layout = layout.edit_container(|container| container["image"] = "loopback.test/etcd:3.5.30".into());
    let mut etcd = layout.flag("bcrypt-cost", "4").with_root_password("sesame").start();
    etcd.ctl.require_password("sesame");
    etcd
}

#[test]
fn members_join_though_a_learner_can_log_nobody_in() {
    let etcd = locked(Layout::of(3));
    let mut anonymous = etcd.ctl.clone();
    anonymous.credentials.clear();
    anonymous.on(0, "endpoint status").fails().says("user name is empty");
    assert_understood(&etcd);
    etcd.ctl.run("put kept yes");
    let old = etcd.ctl.member(0).id;

    etcd.plugin("replace sts/etcd etcd-0 --yes --delete-data").succeeds().never_says("3.6");
    etcd.plugin("scale sts/etcd --replicas 4 --yes").succeeds();

    assert_eq!(etcd.ctl.voters(), pod_names(4));
    assert_ne!(etcd.ctl.member(0).id, old);
    for ordinal in [0, 3] {
        eventually("it has the data", || etcd.ctl.on(ordinal, "get kept --consistency s").contains("yes"));
    }
    etcd.plugin("scale sts/etcd --replicas 3 --yes").succeeds();
    assert_eq!(etcd.ctl.voters(), pod_names(3));
}

#[test]
fn without_quorum_nobody_can_log_in_and_status_still_says_so() {
    let etcd = locked(Layout::of(3));
    (1..3).for_each(|ordinal| etcd.crash(ordinal));

    eventually("status exits 5", || etcd.plugin("status -o json").contains("no-quorum"));
    Status::of(&etcd, 5);
    etcd.dry_run("delete pod etcd-1").succeeds();
    etcd.dry_run("delete pvc data-etcd-0").denied_with("its data");
}

#[test]
fn the_password_is_tried_when_the_certificate_names_no_user() {
    let authority = Authority::new("etcd");
    let server = authority.peer(&["localhost".into(), "127.0.0.1".into()]);
    assert_understood(&locked(Layout::of(3).mutual_tls(&authority, &server, json!({}))));
}

#[test]
fn a_release_that_does_not_save_promotions_is_warned_of() {
    let etcd = EtcdSet::of(1);
    assert!(!Status::of(&etcd, 0).finds("unsaved-promotion"));
    etcd.plugin("scale sts/etcd --replicas 2 --yes").succeeds().says("Before an upgrade to 3.6");
    Status::of(&etcd, 0).finding("unsaved-promotion");
}
