//! `create`, as far as it goes without DNS. The lab runs what it makes.

use etcd_guard_tests::loopback::{EtcdSet, Sandbox};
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
