//! Bitnami's chart. Its entrypoint joins members, and Helm hooks or a preStop script remove them.

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::ResourceExt;

use super::{Detected, Detector, Owner};
use crate::metadata::annotation;
use crate::names::is_name;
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
        .unscalable(scaling(set, has_pre_stop));
    bitnami.policy.leaves_on_stop = has_pre_stop;
    Some(bitnami)
}

/// Only the user knows where the chart came from. Some forks have a preStop script that does nothing.
fn scaling(set: &StatefulSet, has_pre_stop: bool) -> String {
    let release = annotation(&set.metadata, "meta.helm.sh/release-name")
        .filter(|name| is_name(name))
        .unwrap_or("RELEASE");
    let namespace = set.namespace().unwrap_or_default();
    let shrinking = match has_pre_stop {
        true => {
            "\nShrink by one member at a time. If that leaves it listed, kubectl etcd repair removes it: \
             until then, there may be no failure to spare."
        }
        false => "",
    };
    format!(
        "Bitnami's chart manages its members. With your chart, and etcd.replicaCount if it is a subchart:\n  \
helm upgrade {release} CHART -n {namespace} --reuse-values --set replicaCount=N\n\
Run it only while the Pods are Ready: a new one that finds none starts a cluster of its own.{shrinking}"
    )
}
