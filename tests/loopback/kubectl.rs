//! What works with kubectl works here. Each way in is tried with kubectl first.

use etcd_guard_tests::command::Command;
use etcd_guard_tests::loopback::{EtcdSet, Layout};
use etcd_guard_tests::prelude::*;
use serde_json::{Value, json};

use crate::layouts::assert_understood;

#[track_caller]
fn assert_both_get_in(etcd: &EtcdSet, how: impl Fn(Command) -> Command) {
    how(etcd.kubectl_command("get pods")).run().succeeds();
    how(etcd.plugin_command("status")).run().succeeds();
}

fn with_user(etcd: &EtcdSet, name: &str, user: Value) -> String {
    let mut config = etcd.level.kubeconfig();
    config["users"][0]["user"] = user;
    etcd.file(name, config.to_string())
}

#[test]
fn each_way_to_reach_the_api_server_works() {
    let etcd = EtcdSet::of(1);
    let config = etcd.level.kubeconfig();
    let [server, token] = ["/clusters/0/cluster/server", "/users/0/user/token"]
        .map(|it| config.pointer(it).unwrap().as_str().unwrap());
    let (whole, empty) = (
        etcd.file("whole", config.to_string()),
        etcd.file("empty", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\n"),
    );
    let ca = etcd.file("ca.crt", etcd.level.authority().cert());

    assert_both_get_in(&etcd, |it| it.kubeconfig(format!("{empty}:{whole}")));
    assert_both_get_in(&etcd, |it| it.env("HTTPS_PROXY", etcd.level.closed_address()));
    for flags in [format!("--certificate-authority {ca}"), "--insecure-skip-tls-verify".to_owned()] {
        assert_both_get_in(&etcd, |it| {
            it.kubeconfig(&empty).line(&format!("--server {server} --token {token} {flags}"))
        });
    }
    assert_both_get_in(&etcd, |it| it.kubeconfig(&whole).line("--cluster loopback --user loopback"));
    etcd.plugin("status --token wrong").exits(1).never_says("wrong");
    etcd.plugin("status -v 6").succeeds().says("/statefulsets").never_says(token);

    let key = etcd.file("ca.key", etcd.level.authority().key());
    let (crt, own) = (format!("{ca}.v1"), format!("{key}.v1"));
    // OpenSSL 3.2 added the flag. Before, that was what it made of a request with no extensions.
    let request = format!("openssl req -newkey rsa:2048 -nodes -keyout {own} -subj /O=system:masters/CN=old");
    let signer = format!("-CA {ca} -CAkey {key} -out {crt}");
    let sign =
        format!("{request} -x509v1 -config /dev/null {signer} || {request} | openssl x509 -req {signer}");
    etcd.paste(&format!("{sign}; openssl x509 -in {crt} -text")).says("Version: 1");
    let old = with_user(&etcd, "v1", json!({"client-certificate": crt, "client-key": own}));
    assert_both_get_in(&etcd, |it| it.kubeconfig(&old));

    let runs = etcd.file("runs", "");
    let answer = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    let script = format!("echo run >>{runs}; echo '{answer}'");
    let exec = json!({"apiVersion": answer["apiVersion"], "interactiveMode": "Never", "command": "sh", "args": ["-c", script]});
    assert_both_get_in(&etcd, |it| it.kubeconfig(with_user(&etcd, "exec", json!({"exec": exec}))));
    assert_eq!(std::fs::read_to_string(runs).unwrap(), "run\nrun\n", "once for each");
}

#[test]
fn output_formats_and_a_dry_run_on_the_server() {
    let etcd = EtcdSet::of(1);
    for (line, printed) in [
        ("list -o name", "sts/etcd\n"),
        ("status -o jsonpath={.members[*].name}", "etcd-0"),
        ("status -o go-template={{.target}}", "sts/etcd"),
        ("list -o custom-columns=ETCD:.target", "ETCD\nsts/etcd\n"),
    ] {
        assert_eq!(etcd.plugin(line).succeeds().stdout, printed);
    }

    etcd.kubectl("create role reader --verb get,list --resource pods,statefulsets,persistentvolumeclaims,leases,services").succeeds();
    etcd.kubectl("create rolebinding reader --role reader --user reader").succeeds();
    eventually("a port-forward is what is missing", || {
        etcd.plugin("status --as reader").contains("pods/portforward")
    });
    etcd.kubectl("create role forward --verb get,create --resource pods/portforward").succeeds();
    etcd.kubectl("create rolebinding forward --role forward --user reader").succeeds();
    let (scale, before) = ("scale sts/etcd --replicas 3", etcd.snapshot());
    etcd.plugin_command(&format!("{scale} --dry-run=client --as reader")).run_until_ok();
    etcd.plugin(&format!("{scale} --dry-run=server --as reader")).exits(1).says("you may not");
    etcd.plugin(&format!("{scale} --dry-run=server")).succeeds();
    assert_eq!(etcd.snapshot(), before);
}

#[test]
fn http_on_a_port_of_its_own_hinders_nothing() {
    assert_understood(&Layout::of(3).flag("listen-client-http-urls", "http://0.0.0.0:2382").start());
}
