//! Node deletes. A cluster has one control plane, so these take turns in a cluster of their own.

use etcd_guard_tests::command::Command;
use etcd_guard_tests::loopback::{Hosts, Level, Sandbox};
use serde_json::json;

use crate::replay;
use etcd_guard_tests::prelude::*;

#[test]
fn node_deletes_are_judged_by_what_they_do_to_the_member() {
    let level = Level::private();
    on_kubeadm_mirror_pods_and_nodes_may_go_and_the_member_stays(Sandbox::on(level.clone()));
    on_k3s_a_node_delete_removes_a_member_and_is_judged_so(&Sandbox::on(level.clone()));
    the_etcds_past_the_limit_are_warned_of_even_if_the_others_have_opted_out(&Sandbox::on(level));
}

fn the_etcds_past_the_limit_are_warned_of_even_if_the_others_have_opted_out(sandbox: &Sandbox) {
    sandbox.kubectl(&format!("label namespace {} etcd-guard.io/guard=false", sandbox.namespace)).succeeds();
    sandbox.add_node(0);
    let add_etcd = |number| {
        let name = format!("etcd{number}-0");
        sandbox.create(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": {"statefulset.kubernetes.io/pod-name": name}},
            "spec": {"nodeName": sandbox.node(0), "containers": [{"name": "etcd", "image": "loopback.test/web:1"}]},
        }));
    };
    let delete = || {
        sandbox
            .level
            .kubectl()
            .args(["delete", "node", &sandbox.node(0), "--dry-run=server"])
            .run_for_a_verdict()
    };
    (0..16).for_each(add_etcd);
    delete().succeeds().never_says("Warning");
    add_etcd(16);
    delete().warns("This touches 17 etcds, and etcd-guard has judged only 16.");
}

fn on_k3s_a_node_delete_removes_a_member_and_is_judged_so(sandbox: &Sandbox) {
    let delete = |ordinal| sandbox.level.kubectl().args(["delete", "node", &sandbox.node(ordinal)]).run();
    for ordinal in 0..3 {
        let annotations = json!({
            "etcd.k3s.cattle.io/node-name": format!("{}-1a2b3c4d", sandbox.node(ordinal)),
            "etcd.k3s.cattle.io/node-address": sandbox.address(ordinal),
        });
        let labels =
            json!({"node-role.kubernetes.io/etcd": "true", "node-role.kubernetes.io/control-plane": "true"});
        let node = sandbox.add_node(ordinal);
        sandbox.api().update(&node, &json!({"metadata": {"labels": labels, "annotations": annotations}}));
        sandbox.api().update(&node, &json!({"status": {"nodeInfo": {"kubeletVersion": "v1.34.1+k3s1"}}}));
    }
    sandbox.add_node(5);
    delete(5).succeeds().never_says("Warning");

    let dead = json!([{"type": "Ready", "status": "Unknown", "lastTransitionTime": "2020-01-01T00:00:00Z"}]);
    sandbox.api().update(&sandbox.add_node(2), &json!({"status": {"conditions": dead}}));
    delete(1).denied_with(ONE_OF_TWO);
    let annotate = |ordinal| {
        sandbox.dry_run(&format!("annotate node {} etcd.k3s.cattle.io/remove=true", sandbox.node(ordinal)))
    };
    annotate(1).denied_with(ONE_OF_TWO);
    annotate(2).succeeds();
    delete(2).succeeds();
    delete(1).succeeds();
    delete(0).denied_with(LAST_MEMBER);

    sandbox.plugin("allow control-plane").succeeds();
    delete(0).succeeds();
}

fn on_kubeadm_mirror_pods_and_nodes_may_go_and_the_member_stays(sandbox: Sandbox) {
    let hosts = Hosts::named(sandbox, 2, Sandbox::node);
    for ordinal in 0..2 {
        hosts.mirror(ordinal);
        hosts
            .kubectl(&format!("label node {} node-role.kubernetes.io/control-plane=", hosts.node(ordinal)))
            .succeeds();
    }
    hosts.level.aim(Command::plugin()).line("list -A").run().succeeds().says("control-plane");
    replay::assert_a_node_delete_is_warned_of(&hosts, 1);

    hosts
        .kubectl(&format!("delete pod etcd-{} -n kube-system", hosts.node(0)))
        .succeeds()
        .never_says("Warning");
    hosts.kubectl(&format!("delete node {}", hosts.node(1))).warns("stays in the member list");
}
