//! Once the whole is being deleted, nothing may be left hanging.

use etcd_guard_tests::loopback::{EtcdSet, Layout, owned_by};
use etcd_guard_tests::prelude::*;
use serde_json::{Value, json};

fn owned_etcd() -> EtcdSet {
    let layout = Layout::of(3);
    let metadata = json!({"name": "owner"});
    let owner = layout.sandbox.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    layout.edit(|set| set["metadata"]["ownerReferences"] = owned_by(&owner)).start()
}

fn wait_until_gone(etcd: &EtcdSet, resource: &str) {
    eventually(&format!("no {resource} are left"), || {
        etcd.get(resource)["items"] == Value::Array(Vec::new())
    });
}

#[test]
fn deleting_the_namespace_warns_and_finishes() {
    let etcd = EtcdSet::of(3);
    etcd.kubectl(&format!("delete namespace {} --timeout 100s", etcd.namespace))
        .warns("is running in this namespace");
}

#[test]
fn in_a_terminating_namespace_everything_passes() {
    let etcd = EtcdSet::of(3);
    // Their Pods stay, which keeps the namespace terminating.
    (0..3).for_each(|ordinal| etcd.stop_kubelet(ordinal));
    etcd.kubectl(&format!("delete namespace {} --wait=false", etcd.namespace)).succeeds();
    etcd.kubectl("delete pvc,pod,sts,service --all --wait=false --ignore-not-found").succeeds();
}

#[test]
fn when_its_owner_is_deleted_the_garbage_collector_takes_it_all() {
    let etcd = owned_etcd();
    etcd.kubectl("delete sts/etcd").denied_with(LAST_MEMBER);

    etcd.kubectl("delete configmap owner").succeeds();

    wait_until_gone(&etcd, "pods");
    etcd.kubectl("delete pvc,service --all").succeeds();
}

#[test]
fn an_uninstall_needs_an_override_and_then_finishes() {
    let etcd = EtcdSet::of(3);
    etcd.kubectl("delete sts/etcd").denied_with("kubectl etcd allow sts/etcd");

    etcd.plugin("allow sts/etcd").succeeds();
    etcd.kubectl("delete sts/etcd service/etcd").succeeds();

    wait_until_gone(&etcd, "pods");
    etcd.kubectl("delete pvc --all").succeeds();
}

#[test]
fn pods_whose_statefulset_is_being_deleted_may_all_go() {
    let etcd =
        Layout::of(3).edit(|set| set["metadata"]["finalizers"] = json!(["loopback.test/hold"])).start();
    etcd.behind_the_guards_back(|| _ = etcd.kubectl("delete sts/etcd --wait=false").succeeds());
    etcd.kubectl("delete pod --all").succeeds();
}
