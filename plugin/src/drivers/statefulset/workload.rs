//! Writes to a StatefulSet, its Pods and its PVCs.

use etcd_guard_shared::api::{self, ApiError};
use etcd_guard_shared::hosts::{Host, ordinals};
use etcd_guard_shared::quorum::Step;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::patch::TestedPatch;
use crate::connect::rbac::Permission;
use crate::drivers::Observed;

pub(super) struct Workload<'a> {
    pub at: Observed<'a>,
    pub set: &'a StatefulSet,
    pub pods: Api<Pod>,
    sets: Api<StatefulSet>,
    claims: Api<PersistentVolumeClaim>,
}

impl<'a> Workload<'a> {
    pub(super) fn of(at: Observed<'a>) -> Option<Self> {
        let (place, set) = at.etcd.in_kubernetes().zip(at.seen.topology.set.as_deref())?;
        let (kube, namespace) = (&place.kube, place.target.namespace());
        let (pods, sets) =
            (Api::namespaced(kube.clone(), namespace), Api::namespaced(kube.clone(), namespace));
        Some(Self { at, set, pods, sets, claims: Api::namespaced(kube.clone(), namespace) })
    }

    pub(super) fn permissions(&self, step: &Step) -> Vec<Permission> {
        let patch_set = Permission::new("patch", &self.sets, self.set.metadata.name.as_deref());
        match step {
            Step::Reopen(_) | Step::Close(_) => vec![patch_set],
            Step::Invite(_) | Step::RestoreTemplate => {
                vec![patch_set, Permission::new("patch", &self.pods, None)]
            }
            Step::Wipe(seat) => {
                let host = self.at.seen.topology.host(seat);
                let claims = host
                    .into_iter()
                    .flat_map(|host| host.disk.claims())
                    .map(|(claim, _)| Permission::new("delete", &self.claims, Some(claim)));
                let pod = host
                    .and_then(|host| host.uid.as_ref())
                    .map(|_| Permission::new("delete", &self.pods, Some(seat)));
                claims.chain(pod).collect()
            }
            _ => Vec::new(),
        }
    }

    pub(super) async fn open(&self, seat: &Host) -> Result<(), ApiError> {
        self.apply(self.opening(seat)).await.map(drop)
    }

    pub(super) async fn close(&self, seat: &Host) -> Result<(), ApiError> {
        self.apply(self.resizing(seat.position.unwrap_or(self.replicas()))).await.map(drop)
    }

    /// The PVC goes first: it waits for the Pod, and a Pod made in between would get the old data.
    pub(super) async fn wipe(&self, seat: &Host) -> Result<(), ApiError> {
        for (claim, uid) in seat.disk.claims() {
            api::delete(&self.claims, claim, uid).await?;
        }
        match &seat.uid {
            Some(uid) => api::delete(&self.pods, &seat.name, uid).await,
            None => Ok(()),
        }
    }

    pub(super) fn opening(&self, seat: &Host) -> TestedPatch {
        self.resizing(self.replicas().max(seat.position.map_or(0, |position| position + 1)))
    }

    pub(super) async fn apply(&self, patch: TestedPatch) -> Result<StatefulSet, ApiError> {
        api::patch(&self.sets, &self.set.name_any(), &Patch::Json(json_patch::Patch(patch.0))).await
    }

    fn resizing(&self, replicas: usize) -> TestedPatch {
        let mut patch = TestedPatch::default();
        patch.set("/spec/replicas", Some(&json!(self.replicas())), Some(&json!(replicas)));
        patch
    }

    fn replicas(&self) -> usize {
        ordinals(self.set).len()
    }
}
