//! Bitnami's chart. Its entrypoint joins members, and Helm hooks or a preStop script remove them.

use k8s_openapi::api::apps::v1::StatefulSet;

use super::{Product, Scaling};
use crate::hosts::etcd_container_of;

pub(super) fn detect(set: &StatefulSet) -> Option<Product> {
    let container = etcd_container_of(set)?;
    container
        .env
        .iter()
        .flatten()
        .find(|it| it.name == "ETCD_ON_K8S" && it.value.as_deref() == Some("yes"))?;
    let advice = "Bitnami's chart manages its members. Change the value replicaCount with helm upgrade.";
    Some(Product {
        // Up to chart 10. Later ones remove members in a hook, before the StatefulSet shrinks.
        removes_members: container.lifecycle.as_ref().is_some_and(|lifecycle| lifecycle.pre_stop.is_some()),
        own_way_to_replace: Some(
            "Delete the member's claim and then its Pod: the entrypoint removes the member and joins again.",
        ),
        ..Product::managed("Bitnami", Scaling::Refused(advice.to_owned()))
    })
}
