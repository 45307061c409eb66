//! One ordinal of a StatefulSet: its Pod, its volume and its node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod};
use kube::{Api, Resource, ResourceExt};

use super::{SetLayout, deletes_claims_when_scaled, labels};
use crate::api::{self, ApiError};
use crate::hosts::{
    Disk, DiskKind, DiskState, EtcdPod, Host, HostKind, HostNode, Identity, Process, Vantage,
};
use crate::metadata::{created, is_deleting};
use crate::quorum::SeatState;
use crate::spec::{self, Storage};

/// The controller makes a Parallel StatefulSet's first Pods and claims within this time of the StatefulSet.
const FOUNDING_TIME: SignedDuration = SignedDuration::from_secs(3);

impl SetLayout {
    pub(super) async fn seats(
        &self,
        ordinals: BTreeSet<u32>,
        mut pods: BTreeMap<u32, Pod>,
    ) -> Result<Vec<Host>, ApiError> {
        let seats =
            ordinals.into_iter().map(|ordinal| self.seat(ordinal, pods.remove(&ordinal))).collect::<Vec<_>>();
        let seats: Vec<_> = try_join_all(seats).await?.into_iter().flatten().collect();

        let set_created = self.set.as_ref().and_then(|set| created(set.meta()));
        let founded = seats.iter().filter_map(|(_, volume_created)| *volume_created).chain(set_created).min();
        let dated = seats.into_iter().map(|(mut host, volume_created)| {
            let original = volume_created
                .zip(founded)
                .is_some_and(|(it, founded)| it.duration_since(founded) <= FOUNDING_TIME);
            if original && host.disk.state == DiskState::Newer {
                host.disk.state = DiskState::Original;
            }
            host
        });
        Ok(dated.collect())
    }

    /// The host, and when its volume was made.
    async fn seat(
        &self,
        ordinal: u32,
        listed: Option<Pod>,
    ) -> Result<Option<(Host, Option<Timestamp>)>, ApiError> {
        let name = format!("{}-{ordinal}", self.target.name());
        let live = match listed {
            Some(pod) => Some(pod),
            // A Pod that has lost its selector labels is in no list, and still votes.
            None => api::get(&self.api::<Pod>(), &name).await?,
        };
        let exists = live.is_some();
        let etcd = match live {
            Some(pod) => {
                let labels = self.set.as_ref().map_or_else(|| pod.labels().clone(), labels);
                EtcdPod::read(pod, &labels, &self.sources).await
            }
            None => self.template(&name).await,
        };
        let Some(etcd) = etcd else { return Ok(None) };

        let wanted = self.wanted();
        let state = match (exists, wanted.contains(&ordinal) || self.set.is_none()) {
            (_, true) => SeatState::Open,
            (true, false) => SeatState::Closing,
            (false, false) => SeatState::Closed,
        };
        let (disk, node) = tokio::join!(self.disk(&etcd, state), self.node(&etcd));
        let (disk, volume_created) = disk?;
        let has_deadline = etcd.pod.spec.as_ref().is_some_and(|spec| spec.active_deadline_seconds.is_some());
        let host = Host {
            uid: etcd.pod.uid(),
            state,
            position: ordinal.checked_sub(wanted.start).map(|position| position as usize),
            process: if exists { etcd.process() } else { Process::Stopped("it has no Pod".to_owned()) },
            ready: etcd.is_ready(),
            leaving: is_deleting(etcd.pod.meta()) || state == SeatState::Closing || has_deadline,
            node,
            disk,
            created: created(etcd.pod.meta()),
            identity: Identity {
                peer_urls: etcd.settings.peer_urls.clone(),
                names: etcd.settings.name.iter().chain([&name]).cloned().collect(),
                addresses: [name.as_str()].into_iter().chain(etcd.address()).map(str::to_owned).collect(),
            },
            door: etcd.door(&self.api(), self.surveyor.vantage.via()).filter(|_| exists),
            pod: Some(Arc::new(etcd)),
            tenure: self
                .set
                .as_ref()
                .and_then(|set| Some(format!("{}/{}/{ordinal}", set.uid()?, set.meta().generation?))),
            ..Host::new(HostKind::Pod, name)
        };
        Ok(Some((host, volume_created)))
    }

    async fn disk(&self, etcd: &EtcdPod, seat: SeatState) -> Result<(Disk, Option<Timestamp>), ApiError> {
        let (kind, object, blank) = match spec::storage(&etcd.pod, &etcd.container, &etcd.settings) {
            Storage::Claim(name) => {
                let claim = api::get(&self.api::<PersistentVolumeClaim>(), &name).await?;
                let blank =
                    !etcd.has_ever_run() && claim.as_ref().is_some_and(|it| is_untouched(it, &etcd.pod));
                (DiskKind::Claim(name), claim.map(|claim| claim.metadata), blank)
            }
            Storage::Ephemeral(kind) => {
                let pod = etcd.pod.uid().map(|_| etcd.pod.metadata.clone());
                (DiskKind::Ephemeral(kind), pod, !etcd.has_ever_run())
            }
            _ => return Ok((Disk { kind: DiskKind::Fixed, uid: None, state: DiskState::Original }, None)),
        };
        let goes_with_seat = matches!(kind, DiskKind::Ephemeral(_))
            || self.set.as_ref().is_some_and(deletes_claims_when_scaled);
        let state = match &object {
            None => DiskState::Missing,
            Some(object) if is_deleting(object) => DiskState::Terminating,
            Some(_) if seat == SeatState::Closing && goes_with_seat => DiskState::Doomed,
            Some(_) if blank => DiskState::Blank,
            Some(_) => DiskState::Newer,
        };
        let volume_created = object.as_ref().and_then(created);
        Ok((Disk { kind, uid: object.and_then(|object| object.uid), state }, volume_created))
    }

    /// No rule needs a Pod's Node, so the webhook never reads it, and the plugin does without if it must.
    async fn node(&self, etcd: &EtcdPod) -> Option<HostNode> {
        let name = etcd.node_name()?;
        let Vantage::Outside { grace } = self.surveyor.vantage else { return Some(HostNode::unseen(name)) };
        Some(match api::get(&Api::<Node>::all(self.surveyor.kube.clone()), name).await {
            Ok(node) => HostNode::seen(name, node.as_ref(), grace),
            Err(_) => HostNode::unseen(name),
        })
    }
}

/// Whether no Pod before this one can have written to the claim: it has no volume yet, or got a new one for this Pod.
fn is_untouched(claim: &PersistentVolumeClaim, pod: &Pod) -> bool {
    let is_unbound = claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Pending");
    let is_new_volume = claim.annotations().contains_key("volume.kubernetes.io/storage-provisioner")
        && claim.spec.as_ref().is_some_and(|spec| {
            let made_for_it = claim.uid().map(|uid| format!("pvc-{uid}"));
            spec.volume_name == made_for_it && spec.data_source.is_none() && spec.data_source_ref.is_none()
        });
    let times = created(pod.meta()).zip(created(claim.meta()));
    is_unbound
        || (is_new_volume && times.is_some_and(|(pod, claim)| pod.duration_since(claim).as_secs() <= 1))
}
