//! StatefulSets that name their owner: etcd-druid's, the two etcd operators', and any other controller's.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::GroupVersionKind;
use kube::core::GroupVersion;
use kube::discovery::{self, Scope};

use super::{Owner, Product, Scaling, Sizes, druid};
use crate::api::{self, ApiError};
use crate::printable;

pub(super) async fn detect(kube: &kube::Client, set: &StatefulSet) -> Result<Option<Product>, ApiError> {
    let owners = set.owner_references();
    let Some(reference) = owners.iter().find(|it| it.controller == Some(true)).or(owners.first()) else {
        return Ok(None);
    };
    let Some(owner) = read(kube, set, reference).await? else {
        return Ok(Some(Product { teardown: true, ..Product::plain(Scaling::Direct) }));
    };
    let group = reference.api_version.split('/').next().unwrap_or_default();
    let product = match (group, reference.kind.as_str()) {
        ("druid.gardener.cloud", "Etcd") => druid::product(&owner),
        ("operator.etcd.io", "EtcdCluster") => Product {
            // Seeing fewer members than Pods, it drops the highest ordinal, whichever member we removed.
            own_way_to_replace: Some(
                "The operator would answer a removal by dropping a healthy Pod. Shrink past the member, and grow again.",
            ),
            ..Product::managed("etcd-operator", Scaling::Owner(owner.size_field("/spec/size", Sizes::ANY)))
        },
        ("etcd.aenix.io", "EtcdCluster") => {
            let field = owner.size_field("/spec/replicas", Sizes::ANY);
            Product {
                name: Some("aenix etcd-operator"),
                own_way_to_replace: Some(
                    "The operator would overwrite the template that a join needs. Use its own tools.",
                ),
                ..Product::plain(Scaling::Refused(format!("its operator sets the size from {field}.")))
            }
        }
        _ if reference.controller == Some(true) => {
            let owner = printable(&format!("{} {}", reference.kind, reference.name));
            Product::plain(Scaling::Refused(format!(
                "{owner} controls its StatefulSet, and would undo the change. Edit that instead."
            )))
        }
        _ => Product::plain(Scaling::Direct),
    };
    Ok(Some(Product { teardown: product.teardown || owner.is_deleting(), ..product }))
}

/// `None` if the owner is gone, even if another has its name now.
async fn read(
    kube: &kube::Client,
    set: &StatefulSet,
    reference: &OwnerReference,
) -> Result<Option<Owner>, ApiError> {
    let version = reference.api_version.parse::<GroupVersion>().ok();
    let Some(version) =
        version.filter(|it| api::is_name(&it.version) && (it.group.is_empty() || api::is_name(&it.group)))
    else {
        return Ok(None);
    };
    let kind = GroupVersionKind::gvk(&version.group, &version.version, &reference.kind);
    let found =
        api::attempt(format!("discover {}", reference.api_version), discovery::pinned_kind(kube, &kind))
            .await;
    // A kind that is not served may only be between versions. The garbage collector waits in that case too.
    let (resource, capabilities) = found?;
    let namespace = set.namespace().filter(|_| capabilities.scope == Scope::Namespaced);
    let owner = Owner::read(kube, namespace.as_deref(), resource, &reference.name).await?;
    Ok(owner.filter(|owner| owner.object.uid().as_ref() == Some(&reference.uid)))
}
