//! What a join leaves for a moment. Each thing is marked on the object itself, so it is found with no ledger.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::api::ObjectMeta;

use crate::metadata::{annotation, label};
use crate::quorum::MemberId;

/// A label on a seed Pod, and an annotation on a PVC made for one, with the ID of the member that it is for. As a
/// finalizer on the old PVC, or on a hostPath the old Pod, it keeps the controller from making a new Pod.
pub const SEED: &str = "etcd-guard.io/seed";
/// On a seed Pod, the name of the Pod that it prepares for.
pub const SEAT: &str = "etcd-guard.io/seat";
/// On a Service, what its `publishNotReadyAddresses` was.
pub const WAS_PUBLISHING: &str = "etcd-guard.io/was-publishing";

#[derive(Clone, Debug, Default)]
pub struct Seeding {
    pub pod: Option<Arc<Pod>>,
    /// The member for which we made its PVC.
    pub made_for: Option<MemberId>,
    /// Our finalizer holds the seat.
    pub is_held: bool,
    /// The data is on a pinned hostPath, and so is wiped in place.
    pub is_in_place: bool,
}

impl Seeding {
    /// The member that its seed Pod runs.
    pub fn member(&self) -> Option<MemberId> {
        label(&self.pod.as_ref()?.metadata, SEED)?.parse().ok()
    }

    pub fn is_under_way(&self) -> bool {
        self.pod.is_some() || self.made_for.is_some() || self.is_held
    }
}

/// The name of the seat, if this is a seed Pod.
pub(crate) fn seat_of(pod: &Pod) -> Option<&str> {
    label(&pod.metadata, SEED).and(annotation(&pod.metadata, SEAT))
}

pub(super) fn made_for(claim: &ObjectMeta) -> Option<MemberId> {
    annotation(claim, SEED)?.parse().ok()
}

pub fn is_held(object: &ObjectMeta) -> bool {
    object.finalizers.iter().flatten().any(|finalizer| finalizer == SEED)
}

pub fn is_published_for_a_join(service: &Service) -> bool {
    annotation(&service.metadata, WAS_PUBLISHING).is_some()
}
