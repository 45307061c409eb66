//! Reading what one Pod depends on: its settings, which may lie in Secrets and ConfigMaps, and its choice of Nodes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use crate::api;
use crate::hosts::EtcdPod;
use crate::hosts::statefulset::POD_NAME;
use crate::spec::{self, Settings, Sources};

/// `None` if the Pod runs no etcd. `labels` may say that it does, whatever it looks like.
pub(super) async fn etcd_in(
    pod: Pod,
    labels: &BTreeMap<String, String>,
    sources: &Sources,
) -> Option<EtcdPod> {
    let container = spec::etcd_container(labels, pod.spec.as_ref()?)?.clone();
    let settings = Settings::read(&pod, &container, sources).await;
    Some(EtcdPod { pod, container, settings, has_one_node: false })
}

/// Whether the StatefulSet of this name made the Pod. Others copy its name and labels, as vcluster does.
pub(super) fn is_of_set(pod: &Pod, set: &str) -> bool {
    let owners = pod.owner_references();
    let is_orphan = owners.iter().all(|owner| owner.controller != Some(true))
        && pod.labels().get(POD_NAME) == pod.metadata.name.as_ref();
    is_orphan
        || owners
            .iter()
            .any(|owner| (&*owner.api_version, &*owner.kind, &*owner.name) == ("apps/v1", "StatefulSet", set))
}

/// Whether its node selector matches one Node, and it is on no other.
pub(super) async fn has_one_node(kube: &kube::Client, pod: &Pod) -> bool {
    let Some(selector) = spec::node_selector(pod) else { return false };
    let (nodes, params) =
        (Api::<Node>::all(kube.clone()), ListParams::default().labels_from(&selector).limit(2));
    let found =
        api::call(&nodes, "list", nodes.list(&params)).await.map(|list| list.items).unwrap_or_default();
    let own = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
    matches!(found.as_slice(), [only] if own.is_none_or(|own| *own == only.name_any()))
}
