//! Members in a StatefulSet's Pods, or in Pods that one has orphaned.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Namespace, Node, PersistentVolumeClaim, Pod, Service};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

use super::seed::{self, Seeding};
use super::{
    Clock, Disk, DiskKind, DiskState, EtcdPod, Exemptions, Host, HostKind, HostNode, Identity, NextPod,
    Presumed, Process, Target, Topology, taints,
};
use crate::metadata::{created, is_deleting};
use crate::products::{self, Owners, Teardown};
use crate::quorum::{Lifecycle, SeatState};
use crate::read::Read;
use crate::spec::{Storage, deletes_claims_when_scaled, ordinals};

/// Every Pod that a StatefulSet has made has this label.
pub(crate) const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
/// The controller makes a Parallel StatefulSet's first Pods and PVCs within this time of the StatefulSet.
const FOUNDING_TIME: SignedDuration = SignedDuration::from_secs(3);
/// Under OrderedReady each waits for the Pod before it, which may have an image to pull.
const ORDERED_FOUNDING_TIME: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone)]
pub(crate) struct SetObjects {
    pub target: Target,
    /// `None` after it was deleted.
    pub set: Option<Arc<StatefulSet>>,
    pub namespace: Read<Namespace>,
    pub owners: Owners,
    /// By ordinal.
    pub seats: BTreeMap<u32, SeatObjects>,
    /// The one that gives its Pods their names. Only the plugin reads it.
    pub service: Read<Service>,
    /// The other StatefulSets that its initial cluster names.
    pub siblings: Vec<SetObjects>,
}

#[derive(Clone)]
pub(crate) struct SeatObjects {
    /// Its Pod or, where it has none now, the one that the StatefulSet would make.
    pub etcd: Arc<EtcdPod>,
    pub claim: Read<PersistentVolumeClaim>,
    /// Where the log has a PVC of its own. By name.
    pub other_claims: Vec<(String, Read<PersistentVolumeClaim>)>,
    pub node: Read<Node>,
    pub seed: Option<Arc<Pod>>,
    pub next: Option<Arc<NextPod>>,
    /// What `next` would be after the edit under review.
    pub proposed: Option<Arc<NextPod>>,
}

impl SetObjects {
    pub(super) fn topology(&self, clock: Clock) -> Topology {
        let set = self.set.as_deref();
        let volumes = self.seats.values().filter_map(SeatObjects::volume);
        let founded = volumes.chain(set.map(Resource::meta)).filter_map(created).min();
        let mut hosts: Vec<_> =
            self.seats.iter().map(|(ordinal, seat)| self.host(*ordinal, seat, founded, clock)).collect();
        if hosts.iter().all(|host| host.state == SeatState::Closed) {
            // At 0 replicas, only the volumes show who will come back.
            hosts.iter_mut().for_each(|host| host.presumed.without_list = host.disk.may_hold_data());
        }
        let siblings: Vec<_> = self.siblings.iter().map(|sibling| sibling.topology(clock)).collect();
        hosts.extend(siblings.iter().flat_map(|sibling| &sibling.hosts).map(|host| Host {
            is_sibling: true,
            position: None,
            lifecycle: Lifecycle::Manual,
            proposed: host.next.clone().filter(|_| host.state == SeatState::Open),
            ..host.clone()
        }));
        let first = siblings
            .iter()
            .filter(|sibling| sibling.target < Some(self.target.clone()))
            .min_by_key(|sibling| &sibling.target);
        let product = products::detect(set, &self.owners);
        let is_paused = product.paused_until.is_some_and(|end| end > clock.now);
        let mut exemptions = self.exemptions().within(&self.namespace).or_on(product.owner_metadata.as_ref());
        let is_stopped = set.is_some_and(|set| ordinals(set).is_empty());
        exemptions.teardown = (exemptions.teardown)
            .or((is_paused && is_stopped).then_some(Teardown::Restoring))
            .or_else(|| self.has_never_formed().then_some(Teardown::NotInitialized));
        Topology {
            target: Some(self.target.clone()),
            subject: set.map(|set| set.object_ref(&())),
            set: self.set.clone(),
            readiness: "Pod readiness",
            is_paused,
            peer_service: self.service.clone(),
            shared_ledger: first.and_then(|first| Some((first.target.clone()?, first.ledger_owner()))),
            // One that is being orphaned would take a Lease written now down with it.
            subject_is_staying: set.is_some_and(|set| !is_deleting(set.meta())),
            ..Topology::new(HostKind::Pod, hosts, product, exemptions)
        }
    }

    fn exemptions(&self) -> Exemptions {
        if let Some(set) = &self.set {
            let own = Exemptions::of(set.meta());
            return Exemptions { teardown: own.teardown.filter(|_| !is_orphaning(set)), ..own };
        }
        // With no StatefulSet, its Pods speak for it.
        let pods = || self.seats.values().filter(|seat| seat.etcd.exists()).map(|seat| &seat.etcd.pod);
        if pods().next().is_none() {
            return Exemptions::default();
        }
        let each = || pods().map(|pod| Exemptions::of(pod.meta()));
        let is_owned = |pod: &Pod| pod.owner_references().iter().any(|owner| owner.kind == "StatefulSet");
        Exemptions {
            opted_out: each().all(|pod| pod.opted_out),
            teardown: pods().all(is_owned).then_some(Teardown::PodsBeingCollected),
            allow: each().find_map(|pod| pod.allow),
        }
    }

    fn host(&self, ordinal: u32, seat: &SeatObjects, founded: Option<Timestamp>, clock: Clock) -> Host {
        let (set, etcd) = (self.set.as_deref(), &seat.etcd);
        let (name, wanted) = (etcd.pod.name_any(), set.map(ordinals).unwrap_or_default());
        let state = match (etcd.exists(), wanted.contains(&ordinal) || (set.is_none() && etcd.exists())) {
            (_, true) => SeatState::Open,
            (true, false) => SeatState::Closing,
            (false, false) => SeatState::Closed,
        };
        let has_deadline = etcd.pod.spec.as_ref().is_some_and(|spec| spec.active_deadline_seconds.is_some());
        let host = Host {
            uid: etcd.pod.uid(),
            state,
            position: ordinal.checked_sub(wanted.start).map(|position| position as usize),
            process: if seat.seed.is_some() {
                Process::Stopped("its volume is being seeded".to_owned())
            } else {
                etcd.process()
            },
            ready: etcd.is_ready(),
            leaving: is_deleting(etcd.pod.meta()) || state == SeatState::Closing || has_deadline,
            node: etcd.node_name().map(|node| HostNode::of(node, &seat.node, clock)),
            disk: seat.with_other_claims(self.disk(seat, state, founded)),
            created: created(seat.seed.as_deref().unwrap_or(&etcd.pod).meta()),
            seeding: seat.seeding(),
            identity: Identity {
                peer_urls: etcd.settings.peer_urls.clone(),
                names: etcd.settings.name.iter().chain([&name]).cloned().collect(),
                addresses: etcd.ip().map(str::to_owned).into_iter().collect(),
                hostname: Some(name.clone()),
                client_url: None,
            },
            pod: Some(etcd.clone()),
            tenure: set.and_then(|set| Some(format!("{}/{}/{ordinal}", set.uid()?, set.meta().generation?))),
            lifecycle: Lifecycle::Ordinal,
            presumed: Presumed { without_list: state != SeatState::Closed, if_newer: etcd.is_ready() },
            started_late: etcd
                .started()
                .zip(founded)
                .is_some_and(|(started, founded)| started.duration_since(founded) > ORDERED_FOUNDING_TIME),
            is_first_run: !etcd.has_crashed()
                && created(etcd.pod.meta())
                    .zip(seat.volume().and_then(created))
                    .is_some_and(|(pod, volume)| pod.duration_since(volume) <= FOUNDING_TIME),
            next: seat.next.clone(),
            proposed: seat.proposed.clone(),
            is_stuck: !etcd.is_ready() && etcd.has_unready_container(),
            is_in_crash_loop: etcd.is_in_crash_loop(clock.now),
            overdue_for: taints::overdue(&etcd.pod, &seat.node, clock),
            is_being_resized: set
                .zip(seat.claim.found())
                .is_some_and(|(set, claim)| products::is_resized_by_k0smotron(set, claim)),
            ..Host::new(HostKind::Pod, name)
        };
        taints::with_node(host, &seat.node)
    }

    fn disk(&self, seat: &SeatObjects, state: SeatState, founded: Option<Timestamp>) -> Disk {
        let (kind, is_untouched) = match seat.etcd.storage() {
            Storage::Claim(name) => {
                (DiskKind::Claim(name), seat.claim.found().is_some_and(|it| is_untouched(it, &seat.etcd.pod)))
            }
            Storage::Ephemeral(kind) => (DiskKind::Ephemeral(kind), true),
            _ => return Disk::FIXED,
        };
        let goes_with_seat = matches!(kind, DiskKind::Ephemeral(_))
            || self.set.as_deref().is_some_and(deletes_claims_when_scaled);
        let is_original = |volume| {
            created(volume)
                .zip(founded)
                .is_some_and(|(it, founded)| it.duration_since(founded) <= FOUNDING_TIME)
        };
        let state = match seat.volume() {
            None => DiskState::Missing,
            Some(volume) if is_deleting(volume) => DiskState::Terminating,
            Some(_) if state == SeatState::Closing && goes_with_seat => DiskState::Doomed,
            Some(_) if is_untouched && !seat.etcd.has_ever_run() => DiskState::Blank,
            Some(volume) if is_original(volume) => DiskState::Original,
            Some(volume) if self.is_late(seat, volume, founded) => DiskState::Late,
            Some(_) => DiskState::Newer,
        };
        let (uid, created) =
            (seat.volume().and_then(|volume| volume.uid.clone()), seat.volume().and_then(created));
        Disk { kind, uid, state, created, claims: Vec::new() }
    }

    fn is_late(&self, seat: &SeatObjects, volume: &ObjectMeta, founded: Option<Timestamp>) -> bool {
        let policy = self.set.as_ref().and_then(|set| set.spec.as_ref()?.pod_management_policy.as_deref());
        let later_than = |other: Option<Timestamp>, by| {
            created(volume).zip(other).is_some_and(|(own, other)| own.duration_since(other) > by)
        };
        let mut above = self.seats.values().skip_while(|other| !std::ptr::eq(*other, seat));
        policy == Some("Parallel")
            || later_than(founded, ORDERED_FOUNDING_TIME)
            || above.any(|other| later_than(other.volume().and_then(created), FOUNDING_TIME))
    }
}

impl SeatObjects {
    fn seeding(&self) -> Seeding {
        let claim = self.claim.found().map(Resource::meta);
        Seeding {
            pod: self.seed.clone(),
            made_for: claim.filter(|claim| !is_deleting(claim)).and_then(seed::made_for),
            is_held: claim.into_iter().chain([self.etcd.pod.meta()]).any(seed::is_held),
            is_in_place: matches!(self.etcd.storage(), Storage::PinnedHostPath(_)),
        }
    }

    fn with_other_claims(&self, mut disk: Disk) -> Disk {
        let others = || self.other_claims.iter().map(|(name, claim)| (name, claim.found()));
        let first = disk.claim().map(|name| (name.to_owned(), disk.uid.clone()));
        disk.claims = others()
            .map(|(name, claim)| (name.clone(), claim.and_then(ResourceExt::uid)))
            .chain(first)
            .collect();
        let present = disk.claims().count();
        if others().any(|(_, claim)| claim.is_some_and(|claim| is_deleting(claim.meta()))) {
            disk.state = DiskState::Terminating;
        } else if present > 0 && present < disk.claims.len() && disk.state != DiskState::Terminating {
            disk.state = DiskState::Partial;
        }
        // Whatever is left must still be wiped before a new member starts on it.
        let any = disk.claims().next().map(|(_, uid)| uid.to_owned());
        Disk { uid: disk.uid.or(any), ..disk }
    }

    /// The object that the data lives and dies with: the PVC or, for ephemeral storage, the Pod.
    fn volume(&self) -> Option<&ObjectMeta> {
        match self.etcd.storage() {
            Storage::Ephemeral(_) => self.etcd.exists().then_some(self.etcd.pod.meta()),
            _ => self.claim.found().map(Resource::meta),
        }
    }
}

fn is_orphaning(set: &StatefulSet) -> bool {
    set.finalizers().iter().any(|finalizer| finalizer == "orphan")
}

/// Whether no Pod before this one can have written to the PVC: it has no volume yet, or got a new one for this Pod.
pub(super) fn is_untouched(claim: &PersistentVolumeClaim, pod: &Pod) -> bool {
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
