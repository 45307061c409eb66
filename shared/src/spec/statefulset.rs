//! What a StatefulSet's own spec asks for.

use std::collections::BTreeMap;
use std::ops::Range;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt;

use super::etcd_container;

/// The ordinals that a StatefulSet asks for.
pub fn ordinals(set: &StatefulSet) -> Range<u32> {
    let spec = set.spec.as_ref();
    let start = spec.and_then(|spec| spec.ordinals.as_ref()?.start).unwrap_or(0).unsigned_abs();
    let replicas = spec.and_then(|spec| spec.replicas).unwrap_or(1).unsigned_abs();
    start..start.saturating_add(replicas)
}

/// Whether lowering its replicas deletes the dropped Pods' PVCs.
pub fn deletes_claims_when_scaled(set: &StatefulSet) -> bool {
    let policy = set.spec.as_ref().and_then(|spec| spec.persistent_volume_claim_retention_policy.as_ref());
    policy.and_then(|policy| policy.when_scaled.as_deref()) == Some("Delete")
}

/// The container of its template that runs etcd, if one does.
pub fn etcd_container_of(set: &StatefulSet) -> Option<&Container> {
    etcd_container(&labels_of(set), set.spec.as_ref()?.template.spec.as_ref()?)
}

/// Whether its controller has seen its present spec.
pub fn is_observed(set: &StatefulSet) -> bool {
    set.status.as_ref().and_then(|status| status.observed_generation) >= set.metadata.generation
}

/// Its template's labels, and its own over them.
pub(crate) fn labels_of(set: &StatefulSet) -> BTreeMap<String, String> {
    let template = set.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref()?.labels.clone());
    template.into_iter().flatten().chain(set.labels().clone()).collect()
}

/// `etcd-2` is `("etcd", 2)`.
pub fn split_ordinal(name: &str) -> Option<(&str, u32)> {
    let (set, digits) = name.rsplit_once('-')?;
    let ordinal: u32 = digits.parse().ok()?;
    (ordinal.to_string() == digits).then_some((set, ordinal))
}

pub fn deletes_claims_when_deleted(set: &StatefulSet) -> bool {
    let policy = set.spec.as_ref().and_then(|spec| spec.persistent_volume_claim_retention_policy.as_ref());
    policy.and_then(|policy| policy.when_deleted.as_deref()) == Some("Delete")
}
