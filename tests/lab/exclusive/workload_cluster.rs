//! The lab's own control plane, described as a Cluster API workload cluster.
//!
//! No Cluster API controller runs here, so the test takes their steps, on real members and nodes.

use etcd_guard_tests::cleanup::Finally;
use etcd_guard_tests::command::Output;
use etcd_guard_tests::lab::{ControlPlane, Lab, is_kept, kubectl, plugin};
use etcd_guard_tests::prelude::*;

const CLUSTER: &str = "clusters.cluster.x-k8s.io/workload";
const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup";
const MOVE: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
const NO_FINALIZERS: &str = r#"--type merge -p {"metadata":{"finalizers":null}}"#;

#[test]
fn machines_go_one_at_a_time_and_the_last_only_with_its_cluster() {
    let lab = Lab::exclusive("capi");
    let control_plane = ControlPlane::take(&lab);
    let _release = Finally(|| release(&lab));
    let finish_deleting = |node| {
        control_plane.retire(node);
        lab.kubectl_command("patch").arg(machine(node)).line(NO_FINALIZERS).run().succeeds();
    };

    // The kubeconfig Secret names an address that either the plugin or the webhook can reach.
    lab.layout("capi").run().succeeds();
    Status::once_healthy(lab.plugin_command("status cluster/workload"), 3);
    lab.layout("capi").arg("--inside").run().succeeds();

    delete(&lab, "cp3", "").succeeds().never_says(BLIND);
    delete(&lab, "cp2", "").denied_with(ONE_OF_TWO).never_says(BLIND);
    finish_deleting("cp3");

    delete(&lab, "cp2", "").succeeds().never_says(BLIND);
    finish_deleting("cp2");
    assert_eq!(control_plane.members().names(), ["cp1"]);
    delete(&lab, "cp1", "").denied_with(LAST_MEMBER).never_says(BLIND);

    // A rollout of 1, 2, 1. The lab cannot do without cp1, so its Machine stays deleting.
    control_plane.join("cp2");
    lab.layout("capi").arg("--inside").run().succeeds();
    delete(&lab, "cp1", "").succeeds().never_says(BLIND);
    delete(&lab, "cp2", "").denied_with(&format!("etcd capi/workload {NONE_OF_ONE}"));

    // `clusterctl move` puts its own annotation in the place of all others.
    lab.kubectl(&format!("annotate {} {HOOK}- {MOVE}=", machine("cp2"))).succeeds();
    delete(&lab, "cp2", "--dry-run=server").succeeds();
    lab.kubectl(&format!("annotate {} {MOVE}-", machine("cp2"))).succeeds();
    delete(&lab, "cp2", "--dry-run=server").denied_with(LAST_COPY);

    // In a teardown the hook is stripped too, as it is by now.
    lab.kubectl_command("delete --wait=false").arg(CLUSTER).run().succeeds();
    delete(&lab, "cp2", "").succeeds();

    // With Cluster API out of the picture, the user says which hosts are to stay.
    let keep = |hosts| plugin("repair control-plane --yes --hosts").arg(hosts).run();
    keep("10.77.0.11,cp7").exits(3).says("has no host cp7, and would lose cp2");
    keep("10.77.0.11").succeeds();
    assert_eq!((control_plane.members().names().len(), control_plane.node("cp2")), (1, None));

    if is_kept() {
        control_plane.restore();
    }
}

fn machine(node: &str) -> String {
    format!("machines.cluster.x-k8s.io/workload-control-plane-{node}")
}

/// For some seconds after a control plane has lost power, Kubernetes itself still sends requests to it.
fn delete(lab: &Lab, node: &str, flags: &str) -> Output {
    let attempt = || lab.kubectl_command("delete --wait=false").arg(machine(node)).line(flags).run();
    eventually("the delete is judged", || Some(attempt()).filter(|output| !is_late(&output.stderr)))
}

/// Lets the namespace go, and leaves the Nodes as those of a plain kubeadm cluster.
fn release(lab: &Lab) {
    let machines = ["cp1", "cp2", "cp3"].map(machine);
    let owners = ["kubeadmcontrolplane/workload-control-plane", CLUSTER];
    for object in machines.iter().map(String::as_str).chain(owners) {
        lab.kubectl_command("patch").arg(object).line(NO_FINALIZERS).run();
    }
    let annotations = ["machine", "cluster-name", "cluster-namespace", "owner-kind", "owner-name"];
    kubectl("annotate nodes --all").args(annotations.map(|name| format!("cluster.x-k8s.io/{name}-"))).run();
}
