//! Writes to a StatefulSet, its Pods and its claims.

use etcd_guard_shared::api::{self, ApiError};
use etcd_guard_shared::hosts::{Host, ordinals};
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::Step;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::etcd::Etcd;
use crate::rights::Right;

pub(crate) struct Workload<'a> {
    pub(super) seen: &'a Observation,
    pub(super) set: &'a StatefulSet,
    pub(super) pods: Api<Pod>,
    sets: Api<StatefulSet>,
    claims: Api<PersistentVolumeClaim>,
}

/// A JSON Patch in which each change first tests that the field is as we saw it.
#[derive(Default)]
pub(super) struct TestedPatch(Vec<json_patch::PatchOperation>);

impl<'a> Workload<'a> {
    pub(crate) fn of(etcd: &Etcd, seen: &'a Observation) -> Option<Self> {
        let (place, set) = etcd.in_kubernetes().zip(super::set_of(seen))?;
        let (kube, namespace) = (&place.kube, place.target.namespace());
        let (pods, sets) =
            (Api::namespaced(kube.clone(), namespace), Api::namespaced(kube.clone(), namespace));
        Some(Self { seen, set, pods, sets, claims: Api::namespaced(kube.clone(), namespace) })
    }

    pub(crate) fn rights(&self, step: &Step) -> Vec<Right> {
        let patch_set = Right::new("patch", &self.sets, self.set.metadata.name.as_deref());
        match step {
            Step::Reopen(_) | Step::Close(_) => vec![patch_set],
            Step::Invite(_) | Step::RestoreTemplate => vec![patch_set, Right::new("patch", &self.pods, None)],
            Step::Wipe(seat) => {
                let host = self.seen.site.host(seat);
                let claim = host
                    .and_then(|host| host.disk.claim())
                    .map(|claim| Right::new("delete", &self.claims, Some(claim)));
                let pod = host
                    .and_then(|host| host.uid.as_ref())
                    .map(|_| Right::new("delete", &self.pods, Some(seat)));
                claim.into_iter().chain(pod).collect()
            }
            _ => Vec::new(),
        }
    }

    pub(crate) async fn open(&self, seat: &Host) -> Result<(), ApiError> {
        self.apply(self.opening(seat)).await.map(drop)
    }

    pub(crate) async fn close(&self, seat: &Host) -> Result<(), ApiError> {
        self.apply(self.resizing(seat.position.unwrap_or(self.replicas()))).await.map(drop)
    }

    /// The claim goes first: it waits for the Pod, and a Pod made in between would get the old data.
    pub(crate) async fn wipe(&self, seat: &Host) -> Result<(), ApiError> {
        if let Some((claim, uid)) = seat.disk.claim().zip(seat.disk.uid.as_ref()) {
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

impl TestedPatch {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` stands for an absent field.
    pub(super) fn set(&mut self, path: &str, from: Option<&Value>, to: Option<&Value>) {
        let test = from.map(|value| json!({"op": "test", "path": path, "value": value}));
        let change = match to {
            _ if from == to => None,
            Some(value) => Some(json!({"op": "add", "path": path, "value": value})),
            None => Some(json!({"op": "remove", "path": path})),
        };
        self.0.extend(
            test.into_iter().chain(change).filter_map(|operation| serde_json::from_value(operation).ok()),
        );
    }
}
