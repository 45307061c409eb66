//! Mistakes get a short error that names the cause, soon, and nothing is written.

use etcd_guard_tests::command::Command;
use etcd_guard_tests::loopback::{Authority, EtcdSet, Layout, Sandbox};
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[test]
fn mistakes_on_the_command_line_are_named() {
    let etcd = EtcdSet::of(2);
    etcd.create(idle_set("web", &json!({"name": "web", "image": "loopback.test/web:1"})));
    let before = etcd.snapshot();

    for (line, code, cause) in [
        ("status sts/nope", 1, "nope"),
        ("status nope", 1, "nope"),
        ("status cluster/nope", 1, "nope"),
        ("status sts/web", 1, "web"),
        ("status --context nope", 1, "nope"),
        ("status deployment/etcd", 1, "deployment"),
        ("status -o xml", 2, "xml"),
        ("remove sts/etcd etcd-7 --yes", 1, "etcd-7"),
        ("remove sts/etcd 0xdeadbeef --yes", 1, "deadbeef"),
        ("replace sts/etcd etcd-7 --yes --delete-data", 1, "etcd-7"),
        ("move-leader sts/etcd etcd-7", 1, "etcd-7"),
        ("scale sts/etcd --yes", 2, "--replicas"),
        ("scale sts/etcd --replicas many --yes", 2, "many"),
        ("allow sts/etcd --for soon", 2, "soon"),
        ("allow sts/nope", 1, "nope"),
    ] {
        let output = etcd.plugin(line);
        output.exits(code).took_under(PROMPTLY);
        assert!(output.stderr.contains(cause) && output.stdout.is_empty(), "{output:?}");
    }
    etcd.plugin("scale sts/etcd --replicas 0 --yes").exits(3).says(LAST_MEMBER);

    assert_eq!(etcd.snapshot(), before);
}

#[test]
fn with_no_etcd_or_several_the_target_must_be_named() {
    let sandbox = Sandbox::guarded();
    sandbox.plugin("status").exits(1).says(&sandbox.namespace);

    for name in ["first", "second"] {
        sandbox.create(idle_set(name, &json!({"name": "etcd", "image": "loopback.test/etcd:idle"})));
    }
    sandbox.plugin("status").exits(1).says("sts/first").says("sts/second");
}

#[test]
fn a_missing_permission_is_named() {
    let etcd = EtcdSet::of(2);
    let before = etcd.snapshot();
    let grant = |role: &str, rule: &str, can: &str| {
        etcd.kubectl(&format!("create role {role} {rule}")).succeeds();
        etcd.kubectl(&format!("create rolebinding {role} --role {role} --user visitor")).succeeds();
        eventually("the role counts", || etcd.kubectl(&format!("auth can-i {can} --as visitor")));
    };

    etcd.plugin("status sts/etcd --as visitor").exits(1).says("statefulsets");

    grant("read", "--verb get,list --resource sts,pods,pvc,services,leases,configmaps", "list pods");
    etcd.plugin("status sts/etcd --as visitor").exits(1).says("pods/portforward").took_under(PROMPTLY);

    grant("tunnel", "--verb get,create --resource pods/portforward", "create pods --subresource portforward");
    etcd.plugin("status sts/etcd --as visitor").succeeds();

    // With all but the last write allowed, it must not remove the member and then be unable to go on.
    grant("lock", "--verb create,update,patch --resource leases", "update leases");
    etcd.plugin("scale sts/etcd --replicas 1 --yes --as visitor").exits(1).says("statefulsets").says("patch");
    assert_eq!(etcd.snapshot(), before);
}

#[test]
fn an_api_server_out_of_reach_is_named() {
    let sandbox = Sandbox::unguarded();
    let silent = std::net::TcpListener::bind((sandbox.address(0), 0)).unwrap();
    for address in [sandbox.level.closed_address(), silent.local_addr().unwrap().to_string()] {
        let mut kubeconfig = sandbox.level.kubeconfig();
        kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://{address}").into();
        let path = sandbox.file("kubeconfig", kubeconfig.to_string());

        let output = sandbox.plugin(&format!("status --request-timeout 2s --kubeconfig {path}"));

        output.exits(1).says("API server").took_under(PROMPTLY);
    }
    sandbox.plugin("status --kubeconfig /no/such/file").exits(1).says("/no/such/file");
}

#[test]
fn a_kubeconfig_list_is_merged_and_gives_the_namespace() {
    let etcd = EtcdSet::of(1);
    let context = json!({"cluster": "loopback", "user": "loopback", "namespace": etcd.namespace});
    let first = json!({"apiVersion": "v1", "kind": "Config", "current-context": "mine", "contexts": [{"name": "mine", "context": context}]});
    let list =
        [etcd.file("first", first.to_string()), etcd.file("second", etcd.level.kubeconfig().to_string())];

    let output = etcd.level.aim(Command::plugin()).kubeconfig(list.join(":")).line("status -o json").run();

    Status::from(output.succeeds()).counts(1, 1);
}

#[test]
fn with_only_bad_certificates_the_plugin_lists_what_it_tried_and_the_webhook_goes_blind() {
    let authority = Authority::new("etcd");
    let stranger = Authority::new("stranger").client("root");
    let extra =
        json!({"client.crt": stranger.cert, "client.key": stranger.key, "broken.crt": "-----BEGIN CERT"});
    let etcd = Layout::of(3).mutual_tls(&authority, &authority.server(&["localhost".into()]), extra).start();
    let before = etcd.snapshot();

    etcd.plugin("status").exits(1).says("etcd-cert").says("etcd-guard.io/client-secret").took_under(PROMPTLY);
    etcd.plugin("scale sts/etcd --replicas 1 --yes").exits(1).says("etcd-cert");
    etcd.kubectl("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE).says(BLIND);

    assert_eq!(etcd.snapshot(), before);
}

#[test]
fn whom_to_act_as_and_where_are_never_ignored() {
    let etcd = EtcdSet::of(2);
    let remove = |flags| etcd.plugin(&format!("remove sts/etcd etcd-1 --yes {flags}"));
    remove("--user viewer").exits(1).says("the kubeconfig has no such --user");
    remove("--as-group viewers").exits(2).says("Add --as");

    let mut kubeconfig = etcd.level.kubeconfig();
    kubeconfig["users"]
        .as_array_mut()
        .unwrap()
        .push(serde_json::json!({"name": "viewer", "user": {"token": "wrong"}}));
    let kubeconfig = etcd.file("two-users", kubeconfig.to_string());
    remove(&format!("--user viewer --kubeconfig {kubeconfig}"))
        .exits(1)
        .says("does not accept these credentials");
    assert_eq!(etcd.ctl.voters(), pod_names(2));

    let status =
        etcd.plugin_command("status -o json").env("ETCDCTL_ENDPOINTS", etcd.level.closed_address()).run();
    Status::from(status.succeeds()).counts(2, 2);
}
