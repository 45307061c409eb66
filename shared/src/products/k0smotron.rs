//! k0smotron. An init container joins each new member, and its controller never shrinks the StatefulSet.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::Resource;

use super::{Detected, Detector};
use crate::metadata::label;
use crate::quorum::ManagedBy;

/// Its owner is its Cluster or, in a remote host cluster, a ConfigMap. So it is known by its labels.
pub(super) const DETECTOR: Detector =
    Detector { owner: |_| None, detect: |set, _| is_its_own(set).then(detected) };

pub(super) fn is_its_own(set: &StatefulSet) -> bool {
    label(set.meta(), "app") == Some("k0smotron") && label(set.meta(), "component") == Some("etcd")
}

pub(super) fn detected() -> Detected {
    let replace = "Delete the member's PVC and then its Pod: an init container joins it again.";
    Detected::joining("k0smotron", ManagedBy::Product { replace })
        .unscalable("raise spec.replicas of its k0smotron Cluster; k0smotron does not shrink an etcd.")
}

/// To resize its storage, it edits each PVC and deletes that Pod, with no wait between them. After a denial it
/// starts again from the first Pod, so waiting for a healthy etcd would never end.
pub(crate) fn is_resized_by_k0smotron(set: &StatefulSet, claim: &PersistentVolumeClaim) -> bool {
    let size = |claim: &PersistentVolumeClaim| {
        claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage").cloned()
    };
    let template = set.spec.as_ref().and_then(|spec| spec.volume_claim_templates.as_ref()?.first());
    is_its_own(set) && template.and_then(size).zip(size(claim)).is_some_and(|(was, is)| was != is)
}
