//! The everyday work that must not be held up.

use etcd_guard_tests::cleanup::Finally;
use etcd_guard_tests::lab::{Etcd, Lab, kubectl};
use etcd_guard_tests::monitor::Monitor;
use etcd_guard_tests::prelude::*;

#[test]
fn a_drain_of_two_members_and_a_rollout_finish_with_quorum_kept() {
    let lab = Lab::exclusive("rollout");
    let _uncordon = Finally(|| drop(kubectl("uncordon -l kubernetes.io/hostname").run()));
    let control_planes = "-l node-role.kubernetes.io/control-plane";
    kubectl("cordon").line(control_planes).run().succeeds();
    let etcd = Etcd::start(&lab);
    kubectl("cordon w1").run().succeeds();
    kubectl("uncordon").line(control_planes).run().succeeds();
    lab.kubectl("delete pod etcd-0").succeeds();
    etcd.wait_until_healthy(3);
    let on_worker = || etcd.pods().iter().filter(|pod| pod["spec"]["nodeName"] == "w1").count();
    assert_eq!(on_worker(), 2);
    let monitor = Monitor::start(&etcd);

    kubectl("drain w1 --delete-emptydir-data --timeout 150s").run().succeeds();
    etcd.wait_until_healthy(3);
    assert_eq!(on_worker(), 0);
    kubectl("uncordon w1").run().succeeds();

    let before = etcd.incarnations(0..3);
    lab.kubectl("rollout restart sts/etcd").succeeds();
    lab.kubectl("rollout status sts/etcd --timeout 150s").succeeds();
    etcd.wait_until_healthy(3);
    assert!(etcd.incarnations(0..3).iter().all(|pod| !before.contains(pod)), "a member was not restarted");
    monitor.assert_no_harm();
}
