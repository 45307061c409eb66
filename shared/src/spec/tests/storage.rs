use serde_json::{Value, json};

use crate::spec::fixtures::{container, pod, settings, sources};
use crate::spec::{EphemeralKind, Storage, storage};

async fn storage_of(args: &[&str], spec: Value) -> Storage {
    let mounts = json!([
        {"name": "bin", "mountPath": "/opt/bin"},
        {"name": "data", "mountPath": "/var"},
        {"name": "inner", "mountPath": "/var/lib/etcd/"},
    ]);
    let pod = pod(json!({"args": args, "volumeMounts": mounts}), spec);
    storage(&pod, container(&pod), &settings(&pod, &sources()).await, false)
}

#[tokio::test]
async fn the_innermost_mount_holds_the_data() {
    let volumes = json!({"volumes": [{"name": "bin", "emptyDir": {}}, {"name": "inner", "emptyDir": {}}]});
    let claim = Storage::Claim("data-etcd-1".into());
    for (args, expected) in [
        (&["--data-dir=/var/lib/etcd"][..], Storage::Ephemeral(EphemeralKind::EmptyDir)),
        (&["--data-dir=/var/lib/etcd2"], claim.clone()),
        (&["--data-dir=/var/../tmp"], Storage::Ephemeral(EphemeralKind::NoVolume)),
        (&[], claim),
    ] {
        assert_eq!(storage_of(args, volumes.clone()).await, expected, "{args:?}");
    }
}

#[tokio::test]
async fn a_host_path_lasts_only_if_the_pod_is_pinned() {
    let affinity = |nodes: &[&str]| {
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": nodes}]});
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}})
    };
    let pinned = Storage::PinnedHostPath("/srv".into());
    let unpinned = Storage::Ephemeral(EphemeralKind::UnpinnedHostPath);
    for (mut spec, expected) in [
        (json!({"nodeName": "n1"}), &unpinned),
        (json!({"nodeSelector": {"kubernetes.io/hostname": "n1"}}), &pinned),
        (affinity(&["n1"]), &pinned),
        (affinity(&["n1", "n2"]), &unpinned),
    ] {
        spec["volumes"] = json!([{"name": "inner", "hostPath": {"path": "/srv"}}]);
        assert_eq!(&storage_of(&["--data-dir=/var/lib/etcd"], spec).await, expected);
    }
}
