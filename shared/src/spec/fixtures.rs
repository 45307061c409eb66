//! Specs for tests.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Container, Pod};
use serde_json::{Value, json};

use super::{SecretAccess, Settings, Sources, pod_of};

/// StatefulSet `db/etcd`. Its container is named `etcd` and has the Pod's name in `$(POD)`, unless
/// `container` says otherwise. `pod` holds the other fields of the Pod's spec.
pub(crate) fn set(container: Value, mut pod: Value) -> StatefulSet {
    let mut merged = json!({"name": "etcd", "image": "example.test/etcd:3.5.16"});
    json_patch::merge(&mut merged, &container);
    let mut env = vec![json!({"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})];
    env.extend(container["env"].as_array().cloned().unwrap_or_default());
    merged["env"] = env.into();
    pod["containers"] = json!([merged]);
    serde_json::from_value(json!({
        "metadata": {"name": "etcd", "namespace": "db"},
        "spec": {
            "serviceName": "peers",
            "selector": {},
            "template": {"metadata": {"annotations": {"service": "peers"}}, "spec": pod},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
        },
    }))
    .unwrap()
}

/// Pod `etcd-1` of that StatefulSet.
pub(crate) fn pod(container: Value, pod: Value) -> Pod {
    pod_of(&set(container, pod), 1)
}

pub(crate) fn container(pod: &Pod) -> &Container {
    &pod.spec.as_ref().unwrap().containers[0]
}

pub(crate) fn sources() -> Sources {
    Sources::offline(SecretAccess::Allowed)
}

pub(crate) async fn settings(pod: &Pod, sources: &Sources) -> Settings {
    Settings::read(pod, container(pod), sources).await
}
