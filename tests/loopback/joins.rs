//! What a join checks before its first write, and what it leaves alone.

use etcd_guard_tests::loopback::{EtcdSet, Layout};
use etcd_guard_tests::prelude::*;
use serde_json::{Value, json};

const REPLACE: &str = "replace sts/etcd etcd-1 --yes --delete-data";

fn limit(etcd: &EtcdSet, kind: &str, spec: &Value) -> Value {
    etcd.create(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "limit"}, "spec": spec}))
}

#[test]
fn a_pod_or_pvc_that_kubernetes_would_refuse_is_found_before_a_member_is_removed() {
    let class = |set: &mut Value| {
        set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = "retired".into()
    };
    let etcd = Layout::of(3).edit(class).start();
    etcd.assert_refused(REPLACE, "StorageClass retired, which does not exist");
    let class = json!({"metadata": {"name": "retired"}, "provisioner": "loopback.test/none"});
    etcd.api().send("POST", "/apis/storage.k8s.io/v1/storageclasses", class.to_string()).assert_admitted();

    limit(
        &etcd,
        "LimitRange",
        &json!({"limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "1Mi"}}]}),
    );
    eventually("the limit is in force", || !etcd.plugin(&format!("{REPLACE} --dry-run")).ok());
    etcd.assert_refused(REPLACE, "maximum storage usage per PersistentVolumeClaim is 1Mi");
    etcd.kubectl("delete limitrange limit").succeeds();

    let full = json!({"persistentvolumeclaims": "3"});
    limit(&etcd, "ResourceQuota", &json!({"hard": full}));
    etcd.api()
        .patch(&etcd.path("resourcequotas/limit/status"), &json!({"status": {"hard": full, "used": full}}));
    // A replacement frees as much as it takes.
    etcd.plugin_command(REPLACE).arg("--dry-run").run_until_ok();
    etcd.assert_refused(
        "scale sts/etcd --replicas 4 --yes",
        "ResourceQuota limit allows only 3 of persistentvolumeclaims",
    );
}

#[test]
fn a_replace_never_writes_to_the_statefulset_and_keeps_the_members_quota() {
    let etcd = Layout::of(3).flag("quota-backend-bytes", "4294967296").start();
    let generation = || etcd.get("statefulsets/etcd")["metadata"]["generation"].take();
    let before = generation();
    etcd.hold(1);

    let replace = etcd.plugin_command(REPLACE).spawn();
    let seed = eventually("the seed Pod is there", || {
        Some(etcd.pod(1)).filter(|pod| pod["metadata"]["labels"]["etcd-guard.io/seed"].is_string())
    });
    let quota = json!({"name": "ETCD_QUOTA_BACKEND_BYTES", "value": "4294967296"});
    assert!(seed["spec"]["containers"][0]["env"].as_array().unwrap().contains(&quota), "{seed:#}");
    etcd.revive(1);
    replace.wait().succeeds();

    assert_eq!((etcd.ctl.voters(), generation()), (pod_names(3), before));
}
