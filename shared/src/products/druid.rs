//! Gardener's etcd-druid. It grows a cluster, and shrinks one only to 0, to hibernate it.

use kube::{Resource, ResourceExt};

use super::{Detected, Owner, Teardown};
use crate::metadata::annotation;
use crate::quorum::ManagedBy;

/// Its documented recovery from lost quorum sets this, and then scales to 0 and deletes the PVCs.
const SUSPENDED: &str = "druid.gardener.cloud/suspend-etcd-spec-reconcile";

const UNPROTECTED: &str = "druid.gardener.cloud/disable-etcd-component-protection";

pub(super) fn detected(etcd: &Owner) -> Detected {
    let field = etcd.field("/spec/replicas");
    let replace = "Delete the member's PVC and then its Pod: the sidecar restores the member.";
    Detected::joining("etcd-druid", ManagedBy::Product { replace })
        // Whether an edit takes effect depends on how druid is set up, so we could not tell what to wait for.
        .unscalable(format!(
            "etcd-druid manages its members. Raise {field}; druid does not shrink a cluster."
        ))
        .restored_by(restore(etcd))
        .exempted_on(etcd)
        .torn_down(Teardown::Hibernating, field.value() == Some(0))
        .torn_down(Teardown::Restoring, annotation(etcd.object.meta(), SUSPENDED).is_some())
}

/// Its sidecar restores a sole member on an empty volume from the latest backup.
fn restore(etcd: &Owner) -> String {
    let (name, kubectl) =
        (etcd.object.name_any(), format!("kubectl -n {}", etcd.object.namespace().unwrap_or_default()));
    format!(
        "1. {kubectl} annotate etcd {name} {SUSPENDED}= {UNPROTECTED}=\n\
         2. {kubectl} scale sts {name} --replicas 0\n\
         3. Delete its PVCs and its members' Leases, and cut initial-cluster in its ConfigMap down to {name}-0.\n\
         4. {kubectl} scale sts {name} --replicas 1\n\
         5. Once that Pod is Ready: {kubectl} annotate etcd {name} {SUSPENDED}- {UNPROTECTED}-"
    )
}
