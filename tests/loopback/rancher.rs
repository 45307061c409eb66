//! k3s and RKE2: real members, Nodes as they publish them, and the test in the place of their controller.

use std::path::Path;

use etcd_guard_tests::command::Command;
use etcd_guard_tests::loopback::{Hosts, Level, Sandbox};
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[test]
fn on_a_server_their_certificates_are_found_and_a_member_is_removed_through_its_node() {
    let level = Level::private();
    for program in ["k3s", "rke2"] {
        let hosts = servers(Sandbox::on(level.clone()), program);
        let plugin = on_a_server(&hosts, program);
        Status::once_healthy(plugin.clone().line("status control-plane"), 3);
        let directory = tempfile::tempdir().unwrap();
        plugin.clone().line("snapshot save control-plane my.db").within(directory.path()).run().succeeds();
        let restore = plugin.clone().line("restore control-plane my.db --delete-data --yes");
        restore.within(directory.path()).run().exits(3).says(&format!("{program} server --cluster-reset"));

        let mut remove = plugin.line(&format!("remove control-plane {} --yes", hosts.node(2))).spawn();
        let key = |name| format!("etcd.{program}.cattle.io/{name}");
        let is_asked = || hosts.add_node(2)["metadata"]["annotations"][key("remove")] == "true";
        eventually("the Node is annotated", || remove.has_ended() || is_asked());
        assert_eq!((is_asked(), hosts.ctl.members().len()), (true, 3), "{:?}", remove.output());
        hosts.ctl.remove(2);
        let done = json!({key("removed-node-name"): hosts.name(2), key("node-name"): null, key("node-address"): null});
        hosts.api().update(&hosts.add_node(2), &json!({"metadata": {"annotations": done}}));
        remove.wait().succeeds().says(&format!("stop {program} on it")).never_says("kubeadm");
        hosts.kubectl(&format!("delete node {}", hosts.node(2))).succeeds();

        a_node_whose_member_is_already_out_may_go(&hosts);
        hosts.plugin("allow control-plane").succeeds();
        drop(hosts);
        level.kubectl().line("annotate namespace kube-system etcd-guard.io/allow-until-").run().succeeds();
        level.kubectl().line("delete lease etcd-guard-control-plane -n kube-system").run().succeeds();
    }
}

fn a_node_whose_member_is_already_out_may_go(hosts: &Hosts) {
    let say = |ordinal, reason| {
        let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "EtcdIsVoter", "status": "False", "reason": reason}]);
        hosts.api().update(&hosts.add_node(ordinal), &json!({"status": {"conditions": conditions}}));
    };
    say(1, "NotAMember");
    hosts.dry_run(&format!("delete node {}", hosts.node(0))).denied_with("would lose");
    hosts.dry_run(&format!("delete node {}", hosts.node(1))).succeeds();
}

fn servers(sandbox: Sandbox, program: &str) -> Hosts {
    let hosts = Hosts::named(sandbox, 3, |sandbox, ordinal| format!("{}-1a2b3c4d", sandbox.node(ordinal)));
    for ordinal in 0..3 {
        let key = |name| format!("etcd.{program}.cattle.io/{name}");
        let annotations =
            json!({key("node-name"): hosts.name(ordinal), key("node-address"): hosts.address(ordinal)});
        let labels = json!({"node-role.kubernetes.io/etcd": "true"});
        let node = hosts.add_node(ordinal);
        hosts.api().update(&node, &json!({"metadata": {"labels": labels, "annotations": annotations}}));
        hosts.api().update(
            &node,
            &json!({"status": {"nodeInfo": {"kubeletVersion": format!("v1.34.1+{program}1")}}}),
        );
    }
    hosts
}

fn on_a_server(hosts: &Hosts, program: &str) -> Command {
    let own = hosts.authority.peer(&[hosts.address(0)]);
    let files = [
        ("server-ca.crt", hosts.authority.cert()),
        ("server-client.crt", own.cert),
        ("server-client.key", own.key),
    ];
    let [path, ..] = files.map(|(name, pem)| hosts.file(&format!("data/server/tls/etcd/{name}"), pem));
    let data = Path::new(&path).ancestors().nth(4).unwrap();
    hosts.level.aim(Command::plugin()).env(format!("{}_DATA_DIR", program.to_uppercase()), data)
}
