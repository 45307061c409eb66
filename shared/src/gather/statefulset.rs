//! Reading a StatefulSet, or the Pods that one has orphaned: its owners, and each ordinal's Pod, PVC and Node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim, Pod, Service};
use kube::api::LogParams;
use kube::{Api, Resource, ResourceExt};

use super::address::{Address, LazyCredentials};
use super::listing::{self, Listing, Query};
use super::{Kubernetes, ReadError, Reading, Scope, owners, parsed_size};
use crate::MOST_MEMBERS;
use crate::api::{self, ApiError};
use crate::credentials::{Credentials, broken_peer_chain};
use crate::etcd::{Failure, ListedMember};
use crate::facts::Location;
use crate::hosts::restore::Restore;
use crate::hosts::statefulset::{SeatObjects, SetObjects};
use crate::hosts::{CLIENT_SECRET, EtcdPod, NextPod, Process, Target, seed};
use crate::metadata::annotation;
use crate::products::{self, Owners};
use crate::read::Read;
use crate::spec::{
    self, EphemeralKind, Sources, Storage, etcd_container_of, labels_of, ordinals, split_ordinal,
};

const MOST_SIBLINGS: usize = 8;
const LOG_DEADLINE: Duration = Duration::from_secs(2);

pub(super) struct SetReader {
    kubernetes: Kubernetes,
    target: Target,
    pub sources: Arc<Sources>,
}

pub(super) async fn read(
    kubernetes: &Kubernetes,
    target: &Target,
    scope: &Scope,
    created: Option<&StatefulSet>,
) -> Result<Reading, ReadError> {
    let reader = SetReader {
        kubernetes: kubernetes.clone(),
        target: target.clone(),
        sources: kubernetes.sources(target.namespace()),
    };

    let namespace = async {
        if kubernetes.reads_namespaces {
            kubernetes.namespace(target.namespace()).await
        } else {
            Ok(Read::Skipped)
        }
    };
    let ((set, listing), namespace) =
        tokio::try_join!(Box::pin(listing::statefulset(kubernetes, target)), namespace)?;
    let not_etcd = || {
        let why =
            "no container looks like a member. If one is, label the StatefulSet etcd-guard.io/guard=true.";
        ReadError::NotEtcd { target: target.clone(), why }
    };
    let other_template = set.as_ref().filter(|set| etcd_container_of(set).is_none());
    // A template that was edited to run something else leaves its members running until the rollout gets to them.
    if other_template.is_some_and(|set| !is_rolling_out(set)) {
        return Err(not_etcd());
    }
    let (seats, owners, service) = tokio::join!(
        reader.seats_in(set.as_ref(), listing, scope),
        reader.owners(set.as_ref()),
        reader.service(set.as_ref())
    );
    let mut seats = seats?;
    if let Some(created) = created.filter(|_| set.is_none()) {
        // Only its template can say what the PVCs are called.
        let vacant =
            ordinals(created).take(MOST_MEMBERS).filter(|ordinal| !seats.contains_key(ordinal)).collect();
        let found = reader.seats(Some(created), vacant, BTreeMap::new(), &[]).await?;
        if !seats.is_empty() || found.values().any(|seat| seat.claim.found().is_some()) {
            seats.extend(
                found.into_iter().map(|(ordinal, seat)| (ordinal, SeatObjects { next: None, ..seat })),
            );
        }
    }
    if seats.is_empty() && other_template.is_some() {
        return Err(not_etcd());
    }
    if seats.is_empty() && set.is_none() {
        return Err(ReadError::NotFound(target.clone()));
    }

    let siblings = reader.siblings(&seats).await?;
    let objects = SetObjects {
        target: target.clone(),
        set: set.map(Arc::new),
        namespace,
        owners,
        seats,
        service,
        siblings,
    };
    let (pods, location, credentials) = (reader.api(), kubernetes.location, reader.credentials(&objects));
    let mut reading = Reading::new(objects.into(), location, credentials, |host| {
        Address::of_pod(host.pod.as_ref()?, &pods, location.via())
    });
    reading.connections.set = Some(Arc::new(reader));
    Ok(reading)
}

impl SetReader {
    pub(super) async fn template(&self, set: &StatefulSet, seat: &str) -> Option<EtcdPod> {
        let (_, ordinal) = split_ordinal(seat)?;
        self.etcd_in(self.pod_of(set, ordinal).await, &labels_of(set)).await
    }

    /// Adds the seats that `members` are named after: dropped ordinals whose members are still listed.
    pub(super) async fn add_seats_of(
        &self,
        members: &[ListedMember],
        objects: &mut SetObjects,
    ) -> Result<(), ApiError> {
        let names = members.iter().flat_map(|member| {
            let hostnames = member.peers().filter_map(|url| url.host.split('.').next().map(str::to_owned));
            hostnames.chain([member.name.clone()])
        });
        let named = names.filter_map(|name| self.ordinal(&name));
        let missing =
            named.filter(|ordinal| !objects.seats.contains_key(ordinal)).take(MOST_MEMBERS).collect();
        let seats = self.seats(objects.set.as_deref(), missing, BTreeMap::new(), &[]).await?;
        objects.seats.extend(seats);
        Ok(())
    }

    /// Reads the Nodes of running Pods that `is_silent` picks, since a taint may say that they are off.
    pub(super) async fn add_nodes(&self, objects: &mut SetObjects, is_silent: impl Fn(&str) -> bool) {
        let mut reads = Vec::new();
        for seat in objects.seats.values_mut().filter(|seat| matches!(seat.node, Read::Skipped)) {
            if is_silent(&seat.etcd.pod.name_any()) && !matches!(seat.etcd.process(), Process::Stopped(_)) {
                reads.push(async { seat.node = self.node(&seat.etcd).await });
            }
        }
        join_all(reads).await;
    }

    /// Adds the Pods that the StatefulSet would make if it became `proposed`.
    pub(super) async fn add_proposed(&self, proposed: &StatefulSet, objects: &mut SetObjects) {
        let wanted = ordinals(proposed);
        for (ordinal, seat) in objects.seats.iter_mut().filter(|(ordinal, _)| wanted.contains(ordinal)) {
            seat.proposed = self.next_pod(Some(proposed), *ordinal).await;
        }
    }

    /// The end of a container's log and of its last run's, since one in a crash loop may have only just started.
    pub(super) async fn last_log_lines(&self, etcd: &EtcdPod) -> String {
        let (pods, pod) = (self.api::<Pod>(), etcd.pod.name_any());
        let tail = async |previous| {
            let (container, tail_lines, limit_bytes) =
                (Some(etcd.container.name.clone()), Some(120), Some(1 << 18));
            let params = LogParams { container, previous, tail_lines, limit_bytes, ..LogParams::default() };
            let log = tokio::time::timeout(LOG_DEADLINE, pods.logs(&pod, &params)).await;
            log.ok().and_then(Result::ok).unwrap_or_default()
        };
        let (previous, current) = tokio::join!(tail(true), tail(false));
        previous + &current
    }

    /// One etcd may have a StatefulSet in each zone. Each lists the others' Pods among its first members.
    async fn siblings(&self, seats: &BTreeMap<u32, SeatObjects>) -> Result<Vec<SetObjects>, ApiError> {
        let (namespace, template) =
            (self.target.namespace(), seats.values().find_map(|seat| seat.next.as_ref()));
        let named =
            template.iter().flat_map(|next| &next.etcd.settings.initial_cluster).filter_map(|(_, url)| {
                let mut labels = url.host.split('.');
                let (set, _) = split_ordinal(labels.next()?)?;
                (set != self.target.name() && labels.nth(1).is_none_or(|other| other == namespace))
                    .then_some(set)
            });
        let mut siblings = Vec::new();
        for name in named.collect::<BTreeSet<_>>().into_iter().take(MOST_SIBLINGS) {
            let Some(set) = api::get(&self.api::<StatefulSet>(), name).await? else { continue };
            let target = Target::of_set(namespace, name);
            let reader = Self {
                kubernetes: self.kubernetes.clone(),
                target: target.clone(),
                sources: self.sources.clone(),
            };
            let seats = Box::pin(reader.seats_in(Some(&set), None, &Scope::default())).await?;
            siblings.push(SetObjects {
                target,
                set: Some(Arc::new(set)),
                namespace: Read::Skipped,
                owners: Vec::new(),
                seats,
                service: Read::Skipped,
                siblings: Vec::new(),
            });
        }
        Ok(siblings)
    }

    async fn service(&self, set: Option<&StatefulSet>) -> Read<Service> {
        let name = set.and_then(|set| set.spec.as_ref()?.service_name.as_deref());
        match name.filter(|_| self.kubernetes.location != Location::Inside) {
            Some(name) => api::get(&self.api(), name).await.into(),
            None => Read::Skipped,
        }
    }

    /// The ordinals that have a PVC, such as those that a shrink has left. No rule needs them.
    fn with_claims(&self, set: Option<&StatefulSet>, claims: &[PersistentVolumeClaim]) -> Vec<u32> {
        let Some(spec) =
            set.and_then(|set| set.spec.as_ref()).filter(|_| self.kubernetes.location != Location::Inside)
        else {
            return Vec::new();
        };
        let templates =
            || spec.volume_claim_templates.iter().flatten().filter_map(|it| it.metadata.name.as_deref());
        let ordinal = |name: String| {
            templates().find_map(|template| self.ordinal(name.strip_prefix(template)?.strip_prefix('-')?))
        };
        claims.iter().map(ResourceExt::name_any).filter_map(ordinal).take(MOST_MEMBERS).collect()
    }

    async fn owners(&self, set: Option<&StatefulSet>) -> Owners {
        let read = async |name| {
            let owner = owners::find(&self.kubernetes.kube, self.target.namespace(), &name).await;
            (name, owner.unwrap_or_else(Read::Failed))
        };
        let names: Vec<_> = set.into_iter().flat_map(products::owners_of).collect();
        join_all(names.into_iter().map(read)).await
    }

    async fn seats_in(
        &self,
        set: Option<&StatefulSet>,
        listing: Option<Listing>,
        scope: &Scope,
    ) -> Result<BTreeMap<u32, SeatObjects>, ApiError> {
        let Listing { pods: listed, claims } = match listing {
            Some(listing) => listing,
            None => Query::of(set).run(&self.kubernetes, self.target.namespace()).await?,
        };
        let mut pods = BTreeMap::<_, Vec<_>>::new();
        for pod in listed {
            if let Some(ordinal) = self.ordinal(seed::seat_of(&pod).unwrap_or(&pod.name_any())) {
                pods.entry(ordinal).or_default().push(pod);
            }
        }
        let wanted = set.map(ordinals).unwrap_or_default();
        // A mistyped `--replicas 300` must not keep us from guarding the way back. Members never sit up there.
        let in_scope = (wanted.start..).take(wanted.len().max(scope.size).min(MOST_MEMBERS));
        let restore = set.and_then(|set| Restore::of(set).ok()?).unwrap_or_default();
        let named = scope.seats.iter().chain(restore.peer_urls.keys()).filter_map(|seat| self.ordinal(seat));
        let with_pods = pods.keys().copied().take(MOST_MEMBERS);
        let ordinals = in_scope.chain(named).chain(with_pods).chain(self.with_claims(set, &claims)).collect();
        self.seats(set, ordinals, pods, &claims).await
    }

    async fn seats(
        &self,
        set: Option<&StatefulSet>,
        ordinals: BTreeSet<u32>,
        mut pods: BTreeMap<u32, Vec<Pod>>,
        claims: &[PersistentVolumeClaim],
    ) -> Result<BTreeMap<u32, SeatObjects>, ApiError> {
        let reads: Vec<_> = ordinals
            .iter()
            .map(|ordinal| {
                Box::pin(self.seat(set, *ordinal, pods.remove(ordinal).unwrap_or_default(), claims))
            })
            .collect();
        let seats = ordinals.iter().zip(try_join_all(reads).await?);
        Ok(seats.filter_map(|(ordinal, seat)| Some((*ordinal, seat?))).collect())
    }

    async fn seat(
        &self,
        set: Option<&StatefulSet>,
        ordinal: u32,
        mut pods: Vec<Pod>,
        claims: &[PersistentVolumeClaim],
    ) -> Result<Option<SeatObjects>, ApiError> {
        let name = format!("{}-{ordinal}", self.target.name());
        // A Pod that has lost its selector labels is in no list, and still votes.
        if pods.iter().all(|pod| pod.name_any() != name) {
            pods.extend(api::get(&self.api::<Pod>(), &name).await?);
        }
        let (mut seeds, mut members): (Vec<_>, Vec<_>) =
            pods.into_iter().partition(|pod| seed::seat_of(pod).is_some());
        members.retain(|pod| super::pods::is_of_set(pod, self.target.name()));
        let (seed, live) = (seeds.pop().map(Arc::new), members.pop());
        let pod = match (live, set) {
            (Some(pod), _) => pod,
            (None, Some(set)) => self.pod_of(set, ordinal).await,
            (None, None) => return Ok(None),
        };
        let labels = set.map_or_else(|| pod.labels().clone(), labels_of);
        let Some(etcd) = self.etcd_in(pod, &labels).await else { return Ok(None) };
        let (claim, others, node, next) = tokio::join!(
            async {
                match etcd.storage() {
                    Storage::Claim(name) => self.claim(&name, claims).await,
                    _ => Ok(Read::Skipped),
                }
            },
            self.other_claims(&etcd, claims),
            async {
                if self.kubernetes.location == Location::Inside {
                    Read::Skipped
                } else {
                    self.node(&etcd).await
                }
            },
            Box::pin(self.next_pod(set, ordinal))
        );
        let (claim, other_claims) = (claim?, others?);
        Ok(Some(SeatObjects { etcd: Arc::new(etcd), claim, other_claims, node, seed, next, proposed: None }))
    }

    async fn next_pod(&self, set: Option<&StatefulSet>, ordinal: u32) -> Option<Arc<NextPod>> {
        let etcd = self.etcd_in(self.pod_of(set?, ordinal).await, &labels_of(set?)).await?;
        let EtcdPod { pod, container, settings, .. } = &etcd;
        let obstacle = match spec::missing(pod, &self.sources).await {
            Some(missing) => Some(missing),
            None => broken_peer_chain(pod, container, settings, &self.sources).await,
        };
        Some(Arc::new(NextPod { etcd, obstacle }))
    }

    async fn etcd_in(&self, pod: Pod, labels: &BTreeMap<String, String>) -> Option<EtcdPod> {
        let mut etcd = Box::pin(super::pods::etcd_in(pod, labels, &self.sources)).await?;
        (self.kubernetes.meter)(etcd.settings.size()).await;
        if etcd.storage() == Storage::Ephemeral(EphemeralKind::UnpinnedHostPath) {
            etcd.has_one_node = super::pods::has_one_node(&self.kubernetes.kube, &etcd.pod).await;
        }
        Some(etcd)
    }

    async fn pod_of(&self, set: &StatefulSet, ordinal: u32) -> Pod {
        (self.kubernetes.meter)(size_once_copied(&set.spec)).await;
        spec::pod_of(set, ordinal)
    }

    async fn claim(
        &self,
        name: &str,
        listed: &[PersistentVolumeClaim],
    ) -> Result<Read<PersistentVolumeClaim>, ApiError> {
        match listed.iter().find(|claim| claim.metadata.name.as_deref() == Some(name)) {
            Some(claim) => {
                (self.kubernetes.meter)(size_once_copied(claim)).await;
                Ok(Read::Found(claim.clone()))
            }
            None => Ok(api::get(&self.api(), name).await?.into()),
        }
    }

    async fn other_claims(
        &self,
        etcd: &EtcdPod,
        listed: &[PersistentVolumeClaim],
    ) -> Result<Vec<(String, Read<PersistentVolumeClaim>)>, ApiError> {
        let mut claims = Vec::new();
        for name in spec::other_claims(&etcd.pod, &etcd.container, &etcd.settings) {
            let claim = self.claim(&name, listed).await?;
            claims.push((name, claim));
        }
        Ok(claims)
    }

    /// Failing to read it relaxes nothing, so it is no error.
    async fn node(&self, etcd: &EtcdPod) -> Read<Node> {
        match etcd.node_name() {
            Some(name) => api::get(&Api::all(self.kubernetes.kube.clone()), name).await.into(),
            None => Read::Skipped,
        }
    }

    fn credentials(&self, objects: &SetObjects) -> LazyCredentials {
        let pods = || objects.seats.values().map(|seat| &seat.etcd);
        let running = pods().find(|etcd| matches!(etcd.process(), Process::Running { .. }));
        let Some(sample) = running.or(pods().next()).cloned() else {
            return LazyCredentials::none("it has no Pods");
        };
        let owner = objects.set.as_deref().map(Resource::meta);
        let hint =
            owner.into_iter().chain([sample.pod.meta()]).find_map(|meta| annotation(meta, CLIENT_SECRET));
        let hint = hint.map(str::to_owned);
        let cache_key = format!("{} {:?} {hint:?}", self.target.title(), owner.map(|meta| &meta.uid));
        let (sources, via) = (self.sources.clone(), self.kubernetes.location.via());
        LazyCredentials::new(cache_key, async move {
            let EtcdPod { pod, container, settings, .. } = &*sample;
            let found = Credentials::discover(pod, container, settings, &sources, hint.as_deref(), via);
            found.await.map_err(|error| Failure::NoAccess(error.to_string()))
        })
    }

    fn ordinal(&self, pod: &str) -> Option<u32> {
        split_ordinal(pod).filter(|(set, _)| *set == self.target.name()).map(|(_, ordinal)| ordinal)
    }

    fn api<K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(&self) -> Api<K> {
        self.kubernetes.api(Some(self.target.namespace()))
    }
}

fn size_once_copied(object: &impl serde::Serialize) -> usize {
    serde_json::to_vec(object).map_or(0, |json| parsed_size(&json))
}

fn is_rolling_out(set: &StatefulSet) -> bool {
    set.status.as_ref().is_some_and(|status| {
        status.current_revision != status.update_revision
            || status.observed_generation < set.meta().generation
    })
}
