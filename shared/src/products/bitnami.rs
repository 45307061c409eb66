//! Bitnami's chart. Its entrypoint joins members, and Helm hooks or a preStop script remove them.

use k8s_openapi::api::apps::v1::StatefulSet;

use super::{Detected, Detector, Owner};
use crate::quorum::ManagedBy;
use crate::spec::etcd_container_of;

pub(super) const DETECTOR: Detector = Detector { owner: |_| None, detect };

fn detect(set: &StatefulSet, _: Option<&Owner>) -> Option<Detected> {
    let container = etcd_container_of(set)?;
    container
        .env
        .iter()
        .flatten()
        .find(|it| it.name == "ETCD_ON_K8S" && it.value.as_deref() == Some("yes"))?;
    // Up to chart 10. Later ones remove members in a hook, before the StatefulSet shrinks.
    let has_pre_stop = container.lifecycle.as_ref().is_some_and(|lifecycle| lifecycle.pre_stop.is_some());
    // On an empty volume, older entrypoints bootstrap. So a member is replaced from a seed Pod, like any other.
    let mut bitnami = Detected::joining("Bitnami", ManagedBy::Us)
        .removing_members(has_pre_stop)
        .unscalable("Bitnami's chart manages its members. Change the value replicaCount with helm upgrade.");
    bitnami.policy.leaves_on_stop = has_pre_stop;
    Some(bitnami)
}
