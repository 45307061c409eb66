//! The lab's own kubeadm control plane: a member in other forms, and the loss of a node, twice.

use std::time::Duration;

use etcd_guard_tests::command::Command;
use etcd_guard_tests::lab::{ControlPlane, Lab, kubectl, plugin, script};
use etcd_guard_tests::prelude::*;
use serde_json::{Value, json};

const PKI: &str = "/etc/kubernetes/pki/etcd";
const REPAIR: &str = "repair control-plane --yes --grace 3s";
const PAST_GRACE: Duration = Duration::from_secs(5);

#[test]
fn a_dead_control_plane_is_replaced_and_a_live_one_is_kept() {
    let lab = Lab::exclusive("static-pods");
    let control_plane = ControlPlane::take(&lab);
    Status::once_healthy(plugin("status control-plane"), 3);

    etcdctl_in_the_pods_does_the_upkeep();
    a_pod_with_etcdctls_own_variables_is_read(&control_plane);
    a_pod_in_the_form_of_rke2s_is_read_and_saved(&control_plane);
    a_dead_member_is_removed_by_name(&control_plane);
    control_plane.join("cp4");
    Status::once_healthy(plugin("status control-plane"), 3);
    assert_eq!(control_plane.members().names(), ["cp1", "cp2", "cp4"]);

    a_live_member_with_no_node_is_kept(&control_plane);
    repair_alone_removes_a_dead_member(&control_plane);
    control_plane.restore();
}

fn etcdctl_in_the_pods_does_the_upkeep() {
    let ctl = |line| plugin("ctl control-plane --").line(line);
    ctl("put /lab/filler").stdin(vec![b'x'; 1 << 20]).run().succeeds();
    assert_eq!(ctl("get /lab/filler --print-value-only").run().succeeds().stdout.trim().len(), 1 << 20);
    ctl("del /lab/filler").run().succeeds();
    ctl("get").run().exits(128);

    let sizes = || {
        let all = ctl("endpoint status --cluster -w json").run().succeeds().json();
        Vec::from_iter(all.as_array().unwrap().iter().map(|it| it["Status"]["dbSize"].as_u64().unwrap()))
    };
    let before = sizes();
    plugin("defrag control-plane --compact --yes").run().succeeds();
    assert!(sizes().iter().max() < before.iter().min(), "they were {before:?}");
    plugin("status control-plane --verify").run().succeeds().says("The keys of 3 members agree");
}

fn a_pod_with_etcdctls_own_variables_is_read(control_plane: &ControlPlane) {
    let variables = [
        ("ENDPOINTS", "https://127.0.0.1:2379".to_owned()),
        ("CACERT", format!("{PKI}/ca.crt")),
        ("CERT", format!("{PKI}/server.crt")),
        ("KEY", format!("{PKI}/server.key")),
    ];
    let env = variables.map(|(name, value)| json!({"name": format!("ETCDCTL_{name}"), "value": value}));
    control_plane.edit_etcd("cp3", |spec| spec["containers"][0]["env"] = json!(env));
    Status::once_healthy(plugin("status control-plane"), 3);
}

/// Its spec shows only the path of a config file, and each certificate is a mount of its own.
fn a_pod_in_the_form_of_rke2s_is_read_and_saved(control_plane: &ControlPlane) {
    const SERVER: &str = "/var/lib/rancher/rke2/server";
    control_plane.edit_etcd("cp3", |spec| {
        let words = spec["containers"][0]["command"].as_array().unwrap().iter();
        let flags = words.filter_map(|word| word.as_str()?.strip_prefix("--")?.split_once('='));
        let mut config: Value = flags.filter(|(name, _)| name.ends_with("-urls") || ["name", "data-dir"].contains(name)).collect();
        let tls = |file| format!("{SERVER}/tls/etcd/{file}");
        let security = json!({"cert-file": tls("server-client.crt"), "key-file": tls("server-client.key"), "trusted-ca-file": tls("server-ca.crt"), "client-cert-auth": true});
        (config["client-transport-security"], config["peer-transport-security"]) = (security.clone(), security);
        let path = format!("{SERVER}/db/etcd/config");
        script("exec cp3 sh -ec").arg(format!("echo '{config}' >{PKI}/config")).run().succeeds();

        let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
        for (name, source, target) in [
            ("dir0", "/var/lib/etcd".to_owned(), "/var/lib/etcd".to_owned()),
            ("file0", format!("{PKI}/server.crt"), tls("server-client.crt")),
            ("file1", format!("{PKI}/server.key"), tls("server-client.key")),
            ("file2", format!("{PKI}/ca.crt"), tls("server-ca.crt")),
            ("file3", format!("{PKI}/config"), path.clone()),
        ] {
            volumes.push(json!({"name": name, "hostPath": {"path": source}}));
            mounts.push(json!({"name": name, "mountPath": target}));
        }
        spec["volumes"] = volumes.into();
        spec["containers"] = json!([{
            "name": "etcd",
            "image": "lab.test/etcd:3.5.16-bare",
            "command": ["etcd"],
            "args": [format!("--config-file={path}")],
            "volumeMounts": mounts,
        }]);
    });
    Status::once_healthy(plugin("status control-plane"), 3);
    let directory = tempfile::tempdir().unwrap();
    let save = plugin("snapshot save control-plane my.db --from cp3").within(directory.path());
    // A member that has just restarted can miss a probe. The command then says to run it again.
    let saved = eventually("cp3 answers", || match save.clone().run() {
        silent if silent.contains("gave no snapshot: no answer from inside the cluster") => Err(silent),
        output => Ok(output),
    });
    saved.succeeds();
    Command::new("etcdutl").line("snapshot status").arg(directory.path().join("my.db")).run().succeeds();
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
