//! Members in a StatefulSet's Pods, or in Pods that one has orphaned.

mod seats;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::api::LogParams;
use kube::core::Selector;
use kube::{Api, Resource, ResourceExt};

use super::standing::{self, CLIENT_SECRET};
use super::{
    EtcdPod, Host, Keys, Layout, Process, Scope, Site, Standing, SurveyError, Surveyor, Target, split_ordinal,
};
use crate::api::{self, ApiError};
use crate::credentials::{Credentials, MountedCertificate, mounted_certificates};
use crate::etcd::{Failure, ListedMember};
use crate::metadata::{annotation, is_deleting};
use crate::spec::{self, Sources, Url};
use crate::{MOST_MEMBERS, products};

/// Every Pod that a StatefulSet has made has this label.
pub(super) const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";

const LOG_DEADLINE: Duration = Duration::from_secs(2);

pub struct SetLayout {
    /// `None` after an orphaning delete.
    pub set: Option<StatefulSet>,
    target: Target,
    surveyor: Surveyor,
    sources: Arc<Sources>,
}

/// The ordinals that a StatefulSet asks for.
pub fn ordinals(set: &StatefulSet) -> Range<u32> {
    let spec = set.spec.as_ref();
    let start = spec.and_then(|spec| spec.ordinals.as_ref()?.start).unwrap_or(0).unsigned_abs();
    let replicas = spec.and_then(|spec| spec.replicas).unwrap_or(1).unsigned_abs();
    start..start.saturating_add(replicas)
}

/// Whether lowering its replicas deletes the dropped Pods' claims.
pub fn deletes_claims_when_scaled(set: &StatefulSet) -> bool {
    let policy = set.spec.as_ref().and_then(|spec| spec.persistent_volume_claim_retention_policy.as_ref());
    policy.and_then(|policy| policy.when_scaled.as_deref()) == Some("Delete")
}

/// The container of its template that runs etcd, if one does.
pub fn etcd_container_of(set: &StatefulSet) -> Option<&Container> {
    spec::etcd_container(&labels(set), set.spec.as_ref()?.template.spec.as_ref()?)
}

pub(super) async fn survey(surveyor: &Surveyor, target: &Target, scope: &Scope) -> Result<Site, SurveyError> {
    let (kube, namespace) = (&surveyor.kube, target.namespace());
    let sets = Api::<StatefulSet>::namespaced(kube.clone(), namespace);
    let (set, outer) =
        tokio::try_join!(api::get(&sets, target.name()), standing::namespace(kube, namespace))?;
    let not_etcd = || {
        let why =
            "no container looks like a member. If one is, label the StatefulSet etcd-guard.io/guard=true.";
        SurveyError::NotEtcd { target: target.clone(), why }
    };
    let other_template = set.as_ref().filter(|set| etcd_container_of(set).is_none());
    // A template that was edited to run something else leaves its members running until the roll gets to them.
    if other_template.is_some_and(|set| !is_rolling(set)) {
        return Err(not_etcd());
    }
    let has_other_template = other_template.is_some();

    let layout = SetLayout {
        set,
        target: target.clone(),
        surveyor: surveyor.clone(),
        sources: surveyor.sources(namespace),
    };
    let product = async { Ok(products::of_statefulset(kube, layout.set.as_ref()).await) };
    let (hosts, product) = tokio::try_join!(layout.hosts(scope), product)?;

    if has_other_template && hosts.is_empty() {
        return Err(not_etcd());
    }

    let mut standing = match &layout.set {
        Some(set) => {
            Standing { teardown: is_deleting(set.meta()) && !is_orphaning(set), ..Standing::of(set.meta()) }
        }
        None => orphans_standing(&hosts).ok_or_else(|| SurveyError::NotFound(target.clone()))?,
    };
    standing.teardown |= product.teardown;
    Ok(Site {
        target: Some(target.clone()),
        standing: standing.within(outer.as_ref()),
        subject: layout.set.as_ref().map(|set| set.object_ref(&())),
        nodes: None,
        keys: layout.keys(&hosts),
        layout: Layout::StatefulSet(Box::new(layout)),
        hosts,
        product,
    })
}

impl SetLayout {
    /// The Pod that the present template gives for a seat.
    pub async fn template(&self, seat: &str) -> Option<EtcdPod> {
        let (set, (_, ordinal)) = (self.set.as_ref()?, split_ordinal(seat)?);
        EtcdPod::read(spec::pod_of(set, ordinal), &labels(set), &self.sources).await
    }

    pub async fn certificates(&self, pod: &EtcdPod) -> Vec<MountedCertificate> {
        mounted_certificates(&pod.pod, &pod.container, &pod.settings, &self.sources).await
    }

    /// The end of a container's log and of its last run's, since one in a crash loop may have only just started.
    pub(crate) async fn last_log_lines(&self, pod: &str, container: &str) -> String {
        let pods = self.api::<Pod>();
        let tail = async |previous| {
            let (container, tail_lines, limit_bytes) = (Some(container.to_owned()), Some(60), Some(1 << 18));
            let params = LogParams { container, previous, tail_lines, limit_bytes, ..LogParams::default() };
            let log = tokio::time::timeout(LOG_DEADLINE, pods.logs(pod, &params)).await;
            log.ok().and_then(Result::ok).unwrap_or_default()
        };
        let (previous, current) = tokio::join!(tail(true), tail(false));
        previous + &current
    }

    pub(super) fn is_staying(&self) -> bool {
        self.set.as_ref().is_some_and(|set| !is_deleting(set.meta()))
    }

    /// The seats that `members` are named after and `known` lacks: dropped ordinals whose members are still listed.
    pub(crate) async fn seats_behind(
        &self,
        members: &[ListedMember],
        known: &[Host],
    ) -> Result<Vec<Host>, ApiError> {
        let hosts_of = |member: &ListedMember| {
            let urls = member.peer_urls.iter().filter_map(|url| url.parse::<Url>().ok());
            urls.filter_map(|url| url.host.split('.').next().map(str::to_owned))
                .chain([member.name.clone()])
                .collect::<Vec<_>>()
        };
        let unknown =
            members.iter().flat_map(hosts_of).filter(|name| known.iter().all(|host| host.name != *name));
        let ordinals = unknown.filter_map(|name| self.ordinal(&name)).take(MOST_MEMBERS).collect();
        self.seats(ordinals, BTreeMap::new()).await
    }

    async fn hosts(&self, scope: &Scope) -> Result<Vec<Host>, SurveyError> {
        let selector =
            self.set.as_ref().and_then(|set| Selector::try_from(set.spec.as_ref()?.selector.clone()).ok());
        let selector = selector.map_or_else(|| POD_NAME.to_owned(), |selector| selector.to_string());
        let listed = api::list(&self.api::<Pod>(), &selector).await?;
        let pods: BTreeMap<_, _> =
            listed.into_iter().filter_map(|pod| Some((self.ordinal(&pod.name_any())?, pod))).collect();

        let wanted = self.wanted();
        // A mistyped `--replicas 300` must not keep us from guarding the way back. Members never sit up there.
        let in_scope = (wanted.start..).take(wanted.len().max(scope.size).min(MOST_MEMBERS));
        let named = scope.seats.iter().filter_map(|seat| self.ordinal(seat));
        let with_pods = pods.keys().copied().take(MOST_MEMBERS);
        let ordinals: BTreeSet<_> = in_scope.chain(named).chain(with_pods).collect();
        Ok(self.seats(ordinals, pods).await?)
    }

    fn keys(&self, hosts: &[Host]) -> Keys {
        let running = hosts.iter().find(|host| matches!(host.process, Process::Running { .. }));
        let Some(sample) = running.or(hosts.first()).and_then(|host| host.pod.clone()) else {
            return Keys::none("it has no Pods");
        };
        let owner = self.set.as_ref().map(Resource::meta);
        let hint =
            owner.into_iter().chain([sample.pod.meta()]).find_map(|meta| annotation(meta, CLIENT_SECRET));
        let hint = hint.map(str::to_owned);
        let realm = format!("{} {:?} {hint:?}", self.target.title(), owner.map(|meta| &meta.uid));
        let (sources, via) = (self.sources.clone(), self.surveyor.vantage.via());
        Keys::new(realm, async move {
            let found = Credentials::discover(
                &sample.pod,
                &sample.container,
                &sample.settings,
                &sources,
                hint.as_deref(),
                via,
            );
            found.await.map_err(|error| Failure::NoAccess(error.to_string()))
        })
    }

    fn wanted(&self) -> Range<u32> {
        self.set.as_ref().map(ordinals).unwrap_or_default()
    }

    fn ordinal(&self, pod: &str) -> Option<u32> {
        split_ordinal(pod).filter(|(set, _)| *set == self.target.name()).map(|(_, ordinal)| ordinal)
    }

    fn api<K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.surveyor.kube.clone(), self.target.namespace())
    }
}

/// With no StatefulSet, its Pods speak for it. Those that still name it as their owner are being collected.
fn orphans_standing(hosts: &[Host]) -> Option<Standing> {
    let pods: Vec<_> = hosts.iter().filter_map(|host| Some(&host.pod.as_ref()?.pod)).collect();
    let standings: Vec<_> = pods.iter().map(|pod| Standing::of(pod.meta())).collect();
    (!pods.is_empty()).then(|| Standing {
        opted_out: standings.iter().all(|standing| standing.opted_out),
        teardown: pods
            .iter()
            .all(|pod| pod.owner_references().iter().any(|owner| owner.kind == "StatefulSet")),
        allowance: standings.into_iter().find_map(|standing| standing.allowance),
    })
}

fn is_rolling(set: &StatefulSet) -> bool {
    set.status.as_ref().is_some_and(|status| {
        status.current_revision != status.update_revision
            || status.observed_generation < set.meta().generation
    })
}

fn is_orphaning(set: &StatefulSet) -> bool {
    set.finalizers().iter().any(|finalizer| finalizer == "orphan")
}

fn labels(set: &StatefulSet) -> BTreeMap<String, String> {
    let template = set.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref()?.labels.clone());
    template.into_iter().flatten().chain(set.labels().clone()).collect()
}
