//! The Pod that a StatefulSet would make, and plain facts about Pods.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaimVolumeSource, Pod, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

/// The Pod that the StatefulSet controller would make for `ordinal`, before it is scheduled.
pub(crate) fn pod_of(set: &StatefulSet, ordinal: u32) -> Pod {
    let set_name = set.metadata.name.clone().unwrap_or_default();
    let name = format!("{set_name}-{ordinal}");
    let set_spec = set.spec.clone().unwrap_or_default();

    let mut metadata = set_spec.template.metadata.unwrap_or_default();
    metadata.name = Some(name.clone());
    metadata.namespace.clone_from(&set.metadata.namespace);
    metadata.labels.get_or_insert_default().extend([
        ("statefulset.kubernetes.io/pod-name".to_owned(), name.clone()),
        ("apps.kubernetes.io/pod-index".to_owned(), ordinal.to_string()),
    ]);
    metadata.owner_references = Some(vec![OwnerReference {
        api_version: "apps/v1".into(),
        kind: "StatefulSet".into(),
        name: set_name,
        uid: set.metadata.uid.clone().unwrap_or_default(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }]);

    let mut spec = set_spec.template.spec.unwrap_or_default();
    for template in set_spec.volume_claim_templates.into_iter().flatten() {
        let volume = template.metadata.name.unwrap_or_default();
        let claim =
            PersistentVolumeClaimVolumeSource { claim_name: format!("{volume}-{name}"), read_only: None };
        let volumes = spec.volumes.get_or_insert_default();
        volumes.retain(|other| other.name != volume);
        volumes.push(Volume { name: volume, persistent_volume_claim: Some(claim), ..Volume::default() });
    }
    spec.hostname = Some(name);
    spec.subdomain = set_spec.service_name;
    Pod { metadata, spec: Some(spec), status: None }
}

/// Whether a kubelet runs the Pod from a file on its node.
pub(crate) fn is_static(pod: &Pod) -> bool {
    pod.metadata.annotations.as_ref().is_some_and(|all| all.contains_key("kubernetes.io/config.mirror"))
        || pod.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "Node")
}

pub(super) fn hostname(pod: &Pod) -> Option<&str> {
    let spec = pod.spec.as_ref()?;
    if spec.host_network == Some(true) {
        return spec.node_name.as_deref();
    }
    spec.hostname.as_deref().or(pod.metadata.name.as_deref())
}

pub(super) fn volumes(pod: &Pod) -> impl Iterator<Item = &Volume> {
    pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten())
}
