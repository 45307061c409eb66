//! Kubermatic. With its launcher, Pods add their own members, and the leader's removes those that have no Pod.

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::{Resource, ResourceExt};

use super::{Owner, Product, Scaling, Sizes};
use crate::api::ApiError;
use crate::hosts::etcd_container_of;
use crate::metadata::{annotation, label};

const NAME: &str = "Kubermatic";
const RESTORING: &str = "kubermatic.k8c.io/active-restore";

/// It clamps any other size without a word.
const SIZES: Sizes = Sizes { least: 3, most: 9, odd: false };

pub(super) async fn detect(kube: &kube::Client, set: &StatefulSet) -> Result<Option<Product>, ApiError> {
    // The Cluster is not namespaced. Checking the namespace keeps a tenant from naming another's.
    let id = set.spec.as_ref().and_then(|spec| label(spec.template.metadata.as_ref()?, "cluster"));
    let Some(id) = id.filter(|id| set.namespace() == Some(format!("cluster-{id}"))) else { return Ok(None) };
    let Some(cluster) = Owner::find(kube, None, "kubermatic.k8c.io", "Cluster", id).await? else {
        return Ok(None);
    };

    let command = etcd_container_of(set).and_then(|container| container.command.as_ref()?.first());
    let has_launcher = command.is_some_and(|program| program.ends_with("etcd-launcher"))
        || cluster.flag("/spec/features/etcdLauncher") == Some(true);

    let teardown = cluster.is_deleting() || annotation(cluster.object.meta(), RESTORING).is_some();
    if !has_launcher {
        let pinned = "without its launcher, Kubermatic keeps it at 3 replicas. Set spec.features.etcdLauncher on the Cluster.";
        return Ok(Some(Product {
            name: Some(NAME),
            teardown,
            ..Product::plain(Scaling::Refused(pinned.to_owned()))
        }));
    }
    let field = cluster.size_field("/spec/componentsOverride/etcd/clusterSize", SIZES);
    Ok(Some(Product {
        teardown,
        removes_members: true,
        own_way_to_replace: Some(
            "Delete the member's claim and then its Pod: the launcher removes the member and joins again.",
        ),
        ..Product::managed(NAME, Scaling::Owner(field))
    }))
}
