//! A command that is stopped half-way, and the lock that it holds meanwhile.

use etcd_guard_tests::command::{Running, Signal};
use etcd_guard_tests::loopback::EtcdSet;
use etcd_guard_tests::prelude::*;
use serde_json::Value;

const GROW: &str = "scale sts/etcd --replicas 2 --yes";

/// A plugin that has added a learner and edited the template, and waits for a Pod that does not start.
fn half_way(etcd: &EtcdSet, flags: &str) -> Running {
    etcd.hold(1);
    let mut plugin = etcd.plugin_command(GROW).line(flags).spawn();
    eventually("the new Pod exists", || plugin.has_ended() || !etcd.pod(1).is_null());
    assert!(!etcd.pod(1).is_null(), "{:?}", plugin.output());
    plugin
}

#[track_caller]
fn assert_grown(etcd: &EtcdSet, mut original_spec: Value) {
    original_spec["replicas"] = 2.into();
    assert_eq!((etcd.ctl.voters(), etcd.spec(), etcd.lock_holder()), (pod_names(2), original_spec, None));
}

#[test]
fn a_second_plugin_names_the_holder_and_takes_over_only_once_that_is_killed() {
    let etcd = EtcdSet::of(1);
    let spec = etcd.spec();
    let mut first = half_way(&etcd, "");

    etcd.plugin(GROW).exits(3).says(&format!("is locked by {}", etcd.lock_holder().unwrap()));

    first.signal(Signal::Kill);
    etcd.revive(1);
    etcd.plugin(GROW).succeeds();
    assert_grown(&etcd, spec);
}

#[test]
fn ctrl_c_frees_the_lock_and_the_same_command_finishes_the_job() {
    let etcd = EtcdSet::of(1);
    let spec = etcd.spec();
    let mut first = half_way(&etcd, "");

    first.signal(Signal::Interrupt);
    first.wait().exits(130).says("Stopped at").says("run the same command again");
    assert_eq!(etcd.lock_holder(), None);

    etcd.revive(1);
    etcd.plugin(GROW).succeeds();
    assert_grown(&etcd, spec);
}

#[test]
fn after_a_timeout_status_names_the_unfinished_command_and_repair_finishes_it() {
    let etcd = EtcdSet::of(1);
    let spec = etcd.spec();
    half_way(&etcd, "--timeout 10s").wait().exits(1).says(TIMED_OUT);

    Status::of(&etcd, 4).finding("unfinished-command");

    etcd.revive(1);
    etcd.plugin("repair --yes").succeeds();
    assert_grown(&etcd, spec);
}

#[test]
fn a_shrink_that_stopped_between_etcd_and_kubernetes_is_finished() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.remove(2);
    etcd.plugin("scale sts/etcd --replicas 1 --yes").succeeds();
    assert_eq!((etcd.ctl.voters(), etcd.replicas()), (pod_names(1), 1));
}

#[test]
fn a_replace_that_was_interrupted_does_not_replace_twice() {
    let etcd = EtcdSet::of(3);
    let (spec, replace) = (etcd.spec(), "replace sts/etcd etcd-1 --yes --delete-data");
    etcd.hold(1);
    let mut first = etcd.plugin_command(replace).spawn();
    let learner = eventually("the learner is added", || {
        assert!(!first.has_ended(), "{:?}", first.output());
        etcd.ctl.members().learner().cloned()
    });
    first.signal(Signal::Interrupt);
    first.wait().exits(130);

    etcd.revive(1);
    etcd.plugin(replace).succeeds();

    assert_eq!((etcd.ctl.voters(), etcd.ctl.member(1).id, etcd.spec()), (pod_names(3), learner.id, spec));
}

#[test]
fn a_repair_that_was_interrupted_goes_on_with_its_learner() {
    let etcd = EtcdSet::of(3);
    etcd.crash_minority(&[1]);
    etcd.ctl.remove(1);
    let mut first = etcd.plugin_command("repair --yes --delete-data").spawn();
    eventually("it waits for the learner", || first.output().contains("> Wait for etcd-1 to catch up"));
    drop(first);

    let mut second = etcd.plugin_command("repair --yes --delete-data").spawn();
    eventually("it waits again", || second.output().contains("> Wait for etcd-1 to catch up"));
    etcd.revive(1);
    second.wait().succeeds();
    assert_eq!(etcd.ctl.voters(), pod_names(3));
}
