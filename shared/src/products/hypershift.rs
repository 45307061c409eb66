//! HyperShift. An init container joins a member that starts empty, and a restore is done by hand, under a pause.

use jiff::Timestamp;
use kube::ResourceExt;

use super::{Detected, Owner};
use crate::quorum::ManagedBy;

pub(super) fn detected(control_plane: &Owner) -> Detected {
    let replace = "Delete the member's PVC and then its Pod: an init container joins it again.";
    let paused_until = control_plane.text("/spec/pausedUntil").and_then(|until| match until {
        "true" => Some(Timestamp::MAX),
        time => time.parse().ok(),
    });
    let detected = Detected::joining("HyperShift", ManagedBy::Product { replace })
        .unscalable("its size follows from spec.controllerAvailabilityPolicy of its HostedCluster.")
        .restored_by(restore(&control_plane.object.namespace().unwrap_or_default()));
    Detected { paused_until, ..detected }
}

fn restore(namespace: &str) -> String {
    format!(
        "1. Set spec.pausedUntil of the HostedCluster to \"true\", and scale the API servers in {namespace} to 0.\n\
         2. kubectl -n {namespace} scale sts etcd --replicas 0\n\
         3. Delete PVCs data-etcd-1 and data-etcd-2, and restore the snapshot into data-etcd-0.\n\
         4. Scale etcd to 3 and the API servers up, and end the pause."
    )
}
