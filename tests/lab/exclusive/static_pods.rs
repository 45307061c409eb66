//! The lab's own kubeadm control plane loses a node, twice.

use std::time::Duration;

use etcd_guard_tests::lab::{ControlPlane, Lab, kubectl, plugin};
use etcd_guard_tests::prelude::*;

const REPAIR: &str = "repair control-plane --yes --grace 3s";
const PAST_GRACE: Duration = Duration::from_secs(5);

#[test]
fn a_dead_control_plane_is_replaced_and_a_live_one_is_kept() {
    let lab = Lab::exclusive("static-pods");
    let control_plane = ControlPlane::take(&lab);
    Status::once_healthy(plugin("status control-plane"), 3);

    a_dead_member_is_removed_by_name(&control_plane);
    control_plane.join("cp4");
    Status::once_healthy(plugin("status control-plane"), 3);
    assert_eq!(control_plane.members().names(), ["cp1", "cp2", "cp4"]);

    a_live_member_with_no_node_is_kept(&control_plane);
    repair_alone_removes_a_dead_member(&control_plane);
    control_plane.restore();
}

fn a_dead_member_is_removed_by_name(control_plane: &ControlPlane) {
    control_plane.power_off("cp3");
    let status = plugin("status control-plane -o json").run();
    let status = Status::from(status.exits(4).took_under(Duration::from_secs(10)));
    assert!(status.counts(2, 3).quorum && status.fault_tolerance == 0, "{status:#?}");

    plugin("remove control-plane cp2 --yes").run().exits(3).says(ONE_OF_TWO);
    assert_eq!(control_plane.members().names(), ["cp1", "cp2", "cp3"]);
    plugin("remove control-plane cp3 --yes").run().succeeds();
    assert_eq!(control_plane.members().names(), ["cp1", "cp2"]);

    control_plane.wait_until_not_ready_for("cp3", PAST_GRACE);
    plugin(REPAIR).run().succeeds();
    assert!(control_plane.node("cp3").is_none(), "the Node is still there");
}

fn a_live_member_with_no_node_is_kept(control_plane: &ControlPlane) {
    let mut node = control_plane.node("cp4").expect("cp4 has joined");
    kubectl("delete node cp4").run().warns("stays in the member list");
    eventually("its mirror Pod is gone", || {
        kubectl("-n kube-system get pod etcd-cp4").run().contains("NotFound")
    });

    plugin("repair control-plane --yes --grace 0s").run().succeeds();
    assert_eq!(control_plane.members().names(), ["cp1", "cp2", "cp4"]);

    // A kubelet registers only when it starts.
    node["metadata"]["resourceVersion"].take();
    kubectl("create -f -").stdin(node.to_string()).run().succeeds();
}

fn repair_alone_removes_a_dead_member(control_plane: &ControlPlane) {
    control_plane.power_off("cp4");
    plugin("repair control-plane --yes").run().succeeds().says("Left cp4 alone");
    assert_eq!(
        control_plane.members().names(),
        ["cp1", "cp2", "cp4"],
        "it did not wait for the grace period"
    );

    control_plane.wait_until_not_ready_for("cp4", PAST_GRACE);
    plugin(REPAIR).run().succeeds();
    assert_eq!(control_plane.members().names(), ["cp1", "cp2"]);
    assert!(control_plane.node("cp4").is_none(), "the Node is still there");
}
