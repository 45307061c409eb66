//! Seeding a volume, one write at a time. What comes next follows from the objects alone.

use std::time::Duration;

use etcd_guard_shared::api::{self, ApiError};
use etcd_guard_shared::assess::MemberDetail;
use etcd_guard_shared::etcd::Client;
use etcd_guard_shared::hosts::Host;
use etcd_guard_shared::hosts::seed::{self, SEED, WAS_PUBLISHING};
use etcd_guard_shared::quorum::{MemberId, SeatState};
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Learner, Seed};
use crate::drivers::statefulset::workload::Workload;
use crate::drivers::{StepError, gone};
use crate::terminal::error::Error;

const PAUSE: Duration = Duration::from_millis(80);
const LOOKS_AT_A_STOPPING_SEED: usize = 5;

impl<'a> Workload<'a> {
    /// Why not, if the template does not show enough.
    pub(crate) async fn seed(&self, seat: &'a Host) -> Result<Seed<'a>, String> {
        let template = seat.template().ok_or("its template runs no etcd.")?;
        let settings = self.at.connections.inherited(template).await.map_err(|why| why.to_string())?;
        Ok(Seed { set: self.set, seat, template, settings })
    }

    pub(crate) fn learner(&self, id: MemberId, peer_urls: Vec<String>) -> Learner {
        let others =
            self.at.seen.members.iter().map(|member| &member.listed).filter(|listed| listed.id != id);
        let others =
            others.flat_map(|listed| listed.peer_urls.iter().map(|url| format!("{}={url}", listed.id)));
        Learner { id, peer_urls, others: others.collect() }
    }

    pub(crate) async fn go_on_seeding(&self, seat: &'a Host) -> Result<(), StepError> {
        let seen = self.at.seen;
        let MemberDetail { listed, .. } =
            seen.member_on(&seat.name).and_then(|id| seen.detail(id)).ok_or_else(|| gone("the learner"))?;
        let seed = self.seed(seat).await.map_err(|why| StepError::Fatal(Error::Refused(why)))?;
        if let Some(service) = self.hiding_service(&listed.peer_urls) {
            self.publish(service, true).await?;
        }
        let has_a_name = !listed.name.is_empty();
        let is_open = seat.state == SeatState::Open;
        match &seat.seeding.pod {
            // Its name shows as soon as it reaches the leader, which may be long before it has the data.
            Some(pod) if has_a_name => {
                let client = Client::of_seed(&self.pods, &pod.name_any(), seed.template.client_port())
                    .map_err(|failure| Error::Failed(failure.to_string()))?;
                if pod.metadata.deletion_timestamp.is_none() && !client.has_started().await {
                    tokio::time::sleep(PAUSE).await;
                } else if self.end_seed(pod, &client).await? && !is_open && !seat.seeding.is_held {
                    self.open(seat).await?;
                }
            }
            Some(_) => {
                if !seat.seeding.is_in_place {
                    self.let_go(seat).await?;
                    self.create_claims(&seed, None).await?;
                }
                tokio::time::sleep(PAUSE).await;
            }
            None if has_a_name => {
                self.let_go(seat).await?;
                if !is_open {
                    self.open(seat).await?;
                }
            }
            // The Pod needs the PVC as its owner. Or the controller's Pod is there, and can be held off only by one.
            None if seat.disk.uid.is_none()
                && !seat.seeding.is_in_place
                && (!is_open || seat.uid.is_some()) =>
            {
                self.create_claims(&seed, Some(listed.id).filter(|_| !is_open)).await?;
            }
            None => {
                let pod =
                    seed.joining(&self.learner(listed.id, listed.peer_urls.clone()), self.at.wipe_image);
                api::create(&self.pods, &pod).await?;
            }
        }
        Ok(())
    }

    /// Whether it is gone. The kubelet takes a second or two to say that it has stopped, which its closed port shows at once.
    async fn end_seed(&self, pod: &Pod, client: &Client) -> Result<bool, ApiError> {
        self.delete_pod(pod).await?;
        for _ in 0..LOOKS_AT_A_STOPPING_SEED {
            tokio::time::sleep(PAUSE).await;
            if client.refuses_connections().await {
                return api::force_delete(&self.pods, &pod.name_any(), &pod.uid().unwrap_or_default())
                    .await
                    .map(|()| true);
            }
        }
        Ok(false)
    }

    /// Stops what runs on the seat, and deletes its PVCs. With `hold`, the controller then makes no new Pod.
    pub(crate) async fn wipe(&self, seat: &Host, hold: bool) -> Result<(), ApiError> {
        if hold && !seat.seeding.is_held && !seat.disk.is_terminating() {
            self.edit_finalizers(seat, json!({"finalizers": [SEED]})).await?;
        }
        // The PVC goes first: it waits for the Pod, and a Pod made in between would get the old data.
        for (claim, uid) in seat.disk.claims() {
            api::delete(&self.claims, claim, uid).await?;
        }
        for pod in seat.seeding.pod.as_deref().into_iter().chain(seat.pod.iter().map(|etcd| &etcd.pod)) {
            self.delete_pod(pod).await?;
        }
        Ok(())
    }

    pub(crate) async fn clear_away(&self) -> Result<(), ApiError> {
        let seen = self.at.seen;
        for seat in seen.topology.hosts.iter().filter(|host| !host.is_sibling && host.seeding.is_under_way())
        {
            if let Some(pod) = &seat.seeding.pod {
                self.delete_pod(pod).await?;
            }
            self.let_go(seat).await?;
            match (seat.seeding.made_for, seat.disk.claim()) {
                (Some(_), _) if seen.member_on(&seat.name).is_none() && seat.state == SeatState::Closed => {
                    self.wipe(seat, false).await?
                }
                (Some(_), Some(claim)) => {
                    api::patch(
                        &self.claims,
                        claim,
                        &Patch::Merge(json!({"metadata": {"annotations": {SEED: null}}})),
                    )
                    .await?;
                }
                _ => {}
            }
        }
        match seen.topology.peer_service().filter(|service| seed::is_published_for_a_join(service)) {
            Some(service) => self.publish(service, false).await,
            None => Ok(()),
        }
    }

    /// Peers must find a new member before it is Ready.
    pub(crate) fn hiding_service(&self, peer_urls: &[String]) -> Option<&'a Service> {
        let service = self.at.seen.topology.peer_service()?;
        let resolves = |url: &String| {
            url.parse::<etcd_guard_shared::spec::Url>()
                .is_ok_and(|url| url.resolves_through(&service.name_any()))
        };
        (service.spec.as_ref()?.publish_not_ready_addresses != Some(true) && peer_urls.iter().any(resolves))
            .then_some(service)
    }

    /// Kubernetes stores `false` as no value, so that is what it was.
    pub(crate) async fn publish(&self, service: &Service, all: bool) -> Result<(), ApiError> {
        let patch = json!({
            "metadata": {"annotations": {WAS_PUBLISHING: all.then_some("false")}},
            "spec": {"publishNotReadyAddresses": all.then_some(true)},
        });
        api::patch(&self.services, &service.name_any(), &Patch::Merge(patch)).await.map(drop)
    }

    pub(crate) async fn create_claims(
        &self,
        seed: &Seed<'_>,
        made_for: Option<MemberId>,
    ) -> Result<(), ApiError> {
        // The one that marks the seat comes last, so that the others are there once it is.
        let mut claims = seed.claims(made_for);
        claims.retain(|claim| seed.seat.disk.claims().all(|(name, _)| name != claim.name_any()));
        claims.sort_by_key(|claim| seed.seat.disk.claim() == Some(&claim.name_any()));
        let is_due = seed.seat.disk.claims().count() == 0
            || claims.iter().any(|claim| seed.seat.disk.lacks(&claim.name_any()));
        for claim in claims.iter().filter(|_| is_due) {
            match api::create(&self.claims, claim).await {
                Err(error) if !error.is_conflict() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    async fn let_go(&self, seat: &Host) -> Result<(), ApiError> {
        match seat.seeding.is_held {
            true => self.edit_finalizers(seat, json!({"$deleteFromPrimitiveList/finalizers": [SEED]})).await,
            false => Ok(()),
        }
    }

    async fn edit_finalizers(&self, seat: &Host, mut metadata: serde_json::Value) -> Result<(), ApiError> {
        async fn patch<K: api::Object>(
            api: &Api<K>,
            name: &str,
            metadata: serde_json::Value,
        ) -> Result<(), ApiError> {
            api::patch(api, name, &Patch::Strategic(json!({"metadata": metadata}))).await.map(drop)
        }
        let claim = seat.disk.claims().find(|(name, _)| Some(*name) == seat.disk.claim());
        // With the UID, the patch fails on a successor.
        match (claim, seat.uid.as_deref().filter(|_| seat.seeding.is_in_place)) {
            (Some((name, uid)), _) => {
                json_patch::merge(&mut metadata, &json!({"uid": uid}));
                patch(&self.claims, name, metadata).await
            }
            (None, Some(uid)) => {
                json_patch::merge(&mut metadata, &json!({"uid": uid}));
                patch(&self.pods, &seat.name, metadata).await
            }
            (None, None) => Ok(()),
        }
    }

    pub(crate) async fn delete_pod(&self, pod: &Pod) -> Result<(), ApiError> {
        match pod.uid().filter(|_| pod.metadata.deletion_timestamp.is_none()) {
            Some(uid) => api::delete(&self.pods, &pod.name_any(), &uid).await,
            None => Ok(()),
        }
    }
}
