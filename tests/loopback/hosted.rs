//! Hosted control planes. Their controllers do not run here, so each test takes their steps, in their order.

use etcd_guard_tests::loopback::{EtcdSet, Layout, Sandbox, owned_by};
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[test]
fn vcluster_may_pause_and_resume() {
    let etcd = Layout::of(3).labelled(&json!({"app": "vcluster-etcd"})).start();
    etcd.ctl.run("put kept yes");
    let patch = |paused: Option<&str>, replicas: u8| {
        let change =
            json!({"metadata": {"annotations": {"loft.sh/paused": paused}}, "spec": {"replicas": replicas}});
        etcd.kubectl(&format!("patch sts/etcd --type merge -p {change}"))
    };
    patch(None, 0).denied_with(LAST_MEMBER);
    patch(Some("true"), 1).denied_with(ONE_OF_THREE);

    patch(Some("true"), 0).succeeds();
    eventually("the Pods are gone", || etcd.pods().is_empty());
    patch(None, 3).succeeds();

    etcd.wait_until_whole();
    etcd.ctl.run("get kept").says("yes");
}

#[test]
fn hypershifts_restore_passes_under_its_pause() {
    let layout = Layout::of(3);
    let owner = json!({"apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedControlPlane", "metadata": {"name": "a"}});
    let owner = layout.sandbox.create(owner);
    let etcd = layout.edit(|set| set["metadata"]["ownerReferences"] = owned_by(&owner)).start();
    for until in [None, Some("2020-01-01T00:00:00Z")] {
        etcd.api().update(&owner, &json!({"spec": {"pausedUntil": until}}));
        etcd.kubectl("scale sts/etcd --replicas 0").denied_with(LAST_MEMBER);
    }

    etcd.api().update(&owner, &json!({"spec": {"pausedUntil": "true"}}));

    etcd.kubectl("scale sts/etcd --replicas 0").succeeds();
    eventually("the Pods are gone", || etcd.pods().is_empty());
    etcd.kubectl("delete pvc data-etcd-1 data-etcd-2").succeeds();
    etcd.kubectl("scale sts/etcd --replicas 3").succeeds();
}

#[test]
fn k0smotron_may_restart_each_pod_whose_volume_it_has_resized() {
    let layout = Layout::of(2).labelled(&json!({"app": "k0smotron", "component": "etcd"}));
    let class = json!({"name": layout.sandbox.namespace});
    let etcd = layout
        .edit(|set| {
            set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = class["name"].clone()
        })
        .start();
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": class,
        "provisioner": "loopback.test/disk",
        "allowVolumeExpansion": true,
    });
    etcd.kubectl_command("create -f -").stdin(class.to_string()).run().succeeds();
    for pod in pod_names(2) {
        etcd.dry_run(&format!("delete pod {pod}")).denied_with(LOSES_QUORUM);
        let larger = json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}});
        eventually("it is resized", || etcd.kubectl(&format!("patch pvc data-{pod} -p {larger}")));
        etcd.kubectl(&format!("delete pod {pod}")).warns("resize its storage");
    }
    etcd.kubectl("delete sts/etcd --cascade=orphan").succeeds();
}

/// Its script leaves no sign of a restore, on the StatefulSet or anywhere else.
#[test]
fn kamajis_restore_script_passes_under_an_override() {
    let etcd = EtcdSet::of(3);
    let denial = etcd.kubectl("scale sts/etcd --replicas 0");
    denial.denied_with(LAST_MEMBER).says("kubectl etcd allow sts/etcd");

    etcd.plugin("allow sts/etcd").succeeds();

    etcd.kubectl("scale sts/etcd --replicas 0").succeeds();
    eventually("the Pods are gone", || etcd.pods().is_empty());
    etcd.kubectl("scale sts/etcd --replicas 3").succeeds();
    etcd.wait_until_whole();
}

#[test]
fn a_remote_karmadas_etcd_may_go_after_its_api_server() {
    let labels = json!({"app.kubernetes.io/name": "etcd", "app.kubernetes.io/instance": "far", "app.kubernetes.io/managed-by": "karmada-operator"});
    let etcd = Layout::new(Sandbox::guarded(), "far-etcd", 1).labelled(&labels).start();
    etcd.kubectl("create deployment far-apiserver --image loopback.test/apiserver:1").succeeds();
    etcd.kubectl("delete sts/far-etcd").denied_with(LAST_MEMBER);

    for object in ["deployment/far-apiserver", "sts/far-etcd", "service/far-etcd"] {
        etcd.kubectl(&format!("delete {object}")).succeeds();
    }
}
