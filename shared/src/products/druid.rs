//! Gardener's etcd-druid. It grows a cluster, and shrinks one only to 0, to hibernate it.

use kube::Resource;

use super::{Detected, Owner, Teardown};
use crate::metadata::annotation;
use crate::quorum::ManagedBy;

/// Its documented recovery from lost quorum sets this, and then scales to 0 and deletes the PVCs.
const SUSPENDED: &str = "druid.gardener.cloud/suspend-etcd-spec-reconcile";

pub(super) fn detected(etcd: &Owner) -> Detected {
    let field = etcd.field("/spec/replicas");
    let replace = "Delete the member's PVC and then its Pod: the sidecar restores the member.";
    Detected::joining("etcd-druid", ManagedBy::Product { replace })
        // Whether an edit takes effect depends on how druid is set up, so we could not tell what to wait for.
        .unscalable(format!(
            "etcd-druid manages its members. Raise {field}; druid does not shrink a cluster."
        ))
        .torn_down(Teardown::Hibernating, field.value() == Some(0))
        .torn_down(Teardown::Restoring, annotation(etcd.object.meta(), SUSPENDED).is_some())
}
