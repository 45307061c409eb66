//! Writes to a StatefulSet, its Pods and its PVCs.

use etcd_guard_shared::api::{self, ApiError};
use etcd_guard_shared::hosts::{Host, ordinals};
use etcd_guard_shared::quorum::{SeatState, Step};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::patch::TestedPatch;
use super::peer_urls;
use crate::connect::rbac::Permission;
use crate::drivers::Observed;

pub(crate) struct Workload<'a> {
    pub at: Observed<'a>,
    pub kube: &'a kube::Client,
    pub set: &'a StatefulSet,
    pub pods: Api<Pod>,
    pub claims: Api<PersistentVolumeClaim>,
    pub services: Api<Service>,
    pub sets: Api<StatefulSet>,
}

impl<'a> Workload<'a> {
    pub(crate) fn of(at: Observed<'a>) -> Option<Self> {
        let (place, set) = at.etcd.in_kubernetes().zip(at.seen.topology.set.as_deref())?;
        let (kube, namespace) = (&place.kube, place.target.namespace());
        Some(Self {
            at,
            kube,
            set,
            pods: Api::namespaced(kube.clone(), namespace),
            claims: Api::namespaced(kube.clone(), namespace),
            services: Api::namespaced(kube.clone(), namespace),
            sets: Api::namespaced(kube.clone(), namespace),
        })
    }

    pub(super) fn permissions(&self, step: &Step) -> Vec<Permission> {
        let seen = self.at.seen;
        let patch_set = Permission::new("patch", &self.sets, self.set.metadata.name.as_deref());
        let on_pods = |verb| Permission::new(verb, &self.pods, None);
        let on_claims = |verb| Permission::new(verb, &self.claims, None);
        match step {
            Step::Reopen(_) | Step::Close(_) => vec![patch_set],
            Step::Invite(seat) => {
                let Some(host) = seen.topology.host(seat) else { return Vec::new() };
                let mut all = vec![on_pods("create"), on_pods("delete")];
                all.extend(if host.seeding.is_in_place {
                    vec![on_pods("patch")]
                } else {
                    vec![on_claims("create"), on_claims("patch")]
                });
                all.extend((host.state != SeatState::Open).then_some(patch_set));
                let hiding = peer_urls::of(seen, host).and_then(|urls| self.hiding_service(&urls));
                all.extend(
                    hiding.map(|service| Permission::new("patch", &self.services, Some(&service.name_any()))),
                );
                all
            }
            Step::RestoreTemplate
                if seen.ledger.journal.as_ref().is_some_and(|journal| journal.template.is_some()) =>
            {
                vec![patch_set, on_pods("patch")]
            }
            Step::Wipe(seat) => {
                let host = seen.topology.host(seat);
                let claims = host
                    .into_iter()
                    .flat_map(|host| host.disk.claims())
                    .map(|(claim, _)| Permission::new("delete", &self.claims, Some(claim)));
                claims
                    .chain(
                        host.and_then(|host| host.uid.as_ref())
                            .map(|_| Permission::new("delete", &self.pods, Some(seat))),
                    )
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    pub(super) async fn open(&self, seat: &Host) -> Result<(), ApiError> {
        self.apply(self.resizing(self.replicas().max(seat.position.map_or(0, |position| position + 1))))
            .await
            .map(drop)
    }

    pub(super) async fn close(&self, seat: &Host) -> Result<(), ApiError> {
        self.apply(self.resizing(seat.position.unwrap_or(self.replicas()))).await.map(drop)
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
