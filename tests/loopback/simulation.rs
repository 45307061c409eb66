//! With no guard, the simulated kubelet lets etcd come to real harm. The other tests rest on that.

use etcd_guard_tests::loopback::{Hosts, Layout, Sandbox};
use etcd_guard_tests::prelude::*;

#[test]
fn without_the_guard_a_scale_to_one_loses_quorum() {
    let etcd = Layout::new(Sandbox::unguarded(), "etcd", 3).start();
    etcd.ctl.run("put kept yes");

    etcd.kubectl("scale sts/etcd --replicas 1").succeeds();
    eventually("two Pods are gone", || etcd.pod(1).is_null() && etcd.pod(2).is_null());
    eventually("the survivor has no leader", || etcd.ctl.on(0, "endpoint status").contains("no leader"));
    etcd.ctl.on(0, "put lost yes").fails();

    etcd.kubectl("scale sts/etcd --replicas 3").succeeds();
    etcd.wait_until_whole();
    etcd.ctl.on(2, "get kept").says("yes");
    etcd.kubectl("logs etcd-2").says("restarting local member");
}

#[test]
fn an_empty_dir_outlasts_its_container_but_not_its_pod() {
    let etcd = Layout::new(Sandbox::unguarded(), "etcd", 1).on_empty_dir().start();
    etcd.ctl.run("put kept yes");

    etcd.crash(0);
    etcd.revive(0);
    etcd.wait_until_whole();
    etcd.ctl.run("get kept").says("yes");
    assert_eq!(etcd.pod(0)["status"]["containerStatuses"][0]["restartCount"], 1);

    etcd.kubectl("delete pod etcd-0").succeeds();
    etcd.wait_until_whole();
    etcd.ctl.run("get kept").never_says("yes");
}

#[test]
fn hosts_join_and_leave() {
    let mut hosts = Hosts::start(Sandbox::unguarded(), 1);
    hosts.join(1);
    hosts.mirror(1);
    hosts.ctl.make_leader(1);
    hosts.ctl.remove(0);
    assert_eq!(hosts.ctl.voters(), ["host-1"]);
}
