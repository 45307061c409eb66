//! Gardener's etcd-druid. It grows a cluster, and shrinks one only to 0, to hibernate it.

use kube::Resource;

use super::{Owner, Product, Scaling, Sizes};
use crate::metadata::annotation;

/// Its documented recovery from lost quorum sets this, and then scales to 0 and deletes the claims.
const SUSPENDED: &str = "druid.gardener.cloud/suspend-etcd-spec-reconcile";

pub(super) fn product(etcd: &Owner) -> Product {
    let replicas = etcd.number("/spec/replicas");
    let field = etcd.size_field("/spec/replicas", Sizes::ANY);
    // Whether an edit takes effect depends on how druid is set up, so we could not tell what to wait for.
    let advice = format!("etcd-druid manages its members. Raise {field}; druid does not shrink a cluster.");
    Product {
        teardown: replicas == Some(0) || annotation(etcd.object.meta(), SUSPENDED).is_some(),
        own_way_to_replace: Some(
            "Delete the member's claim and then its Pod: the sidecar restores the member.",
        ),
        ..Product::managed("etcd-druid", Scaling::Refused(advice))
    }
}
