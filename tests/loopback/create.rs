//! `create`, as far as it goes without DNS. The lab runs what it makes.

use etcd_guard_tests::command::Command;
use etcd_guard_tests::loopback::{Authority, EtcdSet, Identity, Sandbox};
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[test]
fn a_dry_run_prints_manifests_that_the_api_server_accepts() {
    let sandbox = Sandbox::guarded();

    let manifests = sandbox
        .plugin("create fresh --replicas 3 --image etcd:3.5 --dry-run -o yaml")
        .succeeds()
        .stdout
        .clone();

    assert_eq!(sandbox.get("secrets")["items"], json!([]));
    let applied =
        sandbox.kubectl_command("apply --dry-run=server --validate=strict -f -").stdin(manifests).run();
    applied
        .succeeds()
        .says("statefulset.apps/fresh")
        .says("poddisruptionbudget")
        .says("service/")
        .says("secret/");
}

#[test]
fn it_never_overwrites_an_etcd_that_it_did_not_make() {
    let etcd = EtcdSet::of(1);
    etcd.assert_refused("create etcd --image etcd:3.5 --yes", "kubectl etcd create did not make it");
    assert_eq!(etcd.get("secrets")["items"], json!([]));
}

#[test]
fn a_dry_run_on_the_server_refuses_what_could_never_start() {
    let (sandbox, authority) = (Sandbox::guarded(), Authority::new("own"));
    let create = |flags: &str| {
        sandbox.plugin_command("create fresh --image etcd:3.5.16 --dry-run=server").line(flags).run()
    };
    let secret = |name, identity: Identity| {
        sandbox.secret(
            name,
            json!({"ca.crt": authority.cert(), "tls.crt": identity.cert, "tls.key": identity.key}),
        )
    };
    let members = [format!("*.fresh-peers.{}.svc.cluster.local", sandbox.namespace)];
    secret("nameless", authority.peer(&["localhost".into()]));
    secret("one-sided", authority.server(&members));
    secret("own", authority.peer(&members));

    for (flags, reason) in [
        ("--storage-class absent", "StorageClass absent does not exist"),
        ("--tls-secret absent", "Secret absent does not exist"),
        ("--tls-secret nameless", "will not do for fresh-0.fresh-peers"),
        ("--tls-secret one-sided", "not for both servers and clients"),
    ] {
        create(flags).exits(3).says(reason);
    }
    let elsewhere = sandbox
        .level
        .aim(Command::plugin())
        .line("create fresh --image etcd:3.5.16 --dry-run=server -n absent");
    elsewhere.run().exits(3).says("namespace absent does not exist");
    create("--tls-secret own").succeeds().never_says("fresh-ca").never_says("Note:");
    create("--replicas 2").succeeds().says("Two members can spare neither");

    sandbox.plugin("create fresh --dry-run --as nobody").exits(2).says("you may not look").says("--image");
    sandbox.plugin("create fresh --update --memory 1Gi --yes").exits(3).says("leave --update out");
}
