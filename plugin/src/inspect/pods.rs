//! The Events and logs of Pods whose members are not healthy. A healthy etcd is spared these reads.

use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{EtcdPod, Host};
use etcd_guard_shared::quorum::{Health, SeatState};
use futures::future::join_all;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{ListParams, LogParams};
use kube::core::Selector;
use kube::{Api, ResourceExt};
use serde_json::Value;

use super::guard::Webhooks;
use crate::connect::etcd::InKubernetes;
use crate::diagnosis::Background;
use crate::drivers;

pub(super) async fn trouble(place: &InKubernetes, seen: &Observation) -> Background {
    let is_healthy = |host: &Host| {
        seen.member_on(&host.name)
            .and_then(|id| seen.cluster.member(id))
            .is_some_and(|it| it.health == Health::Healthy)
    };
    let ailing: Vec<_> = seen
        .topology
        .hosts
        .iter()
        .filter(|host| host.state == SeatState::Open && !is_healthy(host))
        .collect();
    let status = seen.topology.set.as_ref().and_then(|set| set.status.as_ref());
    if ailing.is_empty() && status.is_none_or(|it| it.current_revision == it.update_revision) {
        return Background::default();
    }
    let pods: Vec<_> =
        ailing.iter().filter_map(|host| Some((*host, drivers::of(host.kind).pod_in_reach(host)?))).collect();
    let set = seen.topology.set.iter().filter(|_| pods.len() < ailing.len()).filter_map(|set| set.uid());
    let objects = pods.iter().filter_map(|(_, etcd)| etcd.pod.uid()).chain(set);
    let logs = pods.iter().map(async |(host, etcd)| Some((host.name.clone(), log(place, etcd).await?)));
    let (events, logs, revisions, webhooks) = tokio::join!(
        join_all(objects.map(|uid| warnings(place, uid))),
        join_all(logs),
        revisions(place, seen),
        Webhooks::read(&place.kube, Some(place.target.namespace()))
    );
    Background {
        events: events.concat(),
        logs: logs.into_iter().flatten().collect(),
        settled_revision: revisions
            .iter()
            .find(|it| it.metadata.name == status.and_then(|it| it.current_revision.clone()))
            .map(|it| it.revision),
        revision_before_probes: match revisions.as_slice() {
            [.., before, newest] if probes(before) != probes(newest) => Some(before.revision),
            _ => None,
        },
        guarding: webhooks.and_then(|webhooks| webhooks.guarding(seen)),
        ..Background::default()
    }
}

async fn warnings(place: &InKubernetes, uid: String) -> Vec<Event> {
    let events = Api::<Event>::namespaced(place.kube.clone(), place.target.namespace());
    let params = ListParams::default().fields(&format!("involvedObject.uid={uid},type=Warning"));
    api::call(&events, "list", events.list(&params)).await.map(|list| list.items).unwrap_or_default()
}

/// The end of its last run's, and of the present one's. While it waits to be restarted, those are the same.
async fn log(place: &InKubernetes, etcd: &EtcdPod) -> Option<String> {
    let statuses = etcd.pod.status.as_ref()?.container_statuses.as_ref()?;
    let status = statuses.iter().find(|it| it.name == etcd.container.name)?;
    let has_restarted = status.restart_count > 0 && status.state.as_ref()?.running.is_some();
    let pods = Api::<Pod>::namespaced(place.kube.clone(), place.target.namespace());
    let tail = async |previous| {
        let params = LogParams {
            container: Some(etcd.container.name.clone()),
            previous,
            tail_lines: Some(100),
            limit_bytes: Some(1 << 18),
            ..LogParams::default()
        };
        api::call(&pods, "get", pods.logs(&etcd.pod.name_any(), &params)).await.unwrap_or_default()
    };
    Some(join_all(has_restarted.then_some(true).into_iter().chain([false]).map(tail)).await.concat())
}

/// The StatefulSet's, oldest first.
async fn revisions(place: &InKubernetes, seen: &Observation) -> Vec<ControllerRevision> {
    let Some(set) = seen.topology.set.as_deref() else { return Vec::new() };
    let selector =
        set.spec.as_ref().and_then(|spec| Selector::try_from(spec.selector.clone()).ok()).unwrap_or_default();
    let all = Api::<ControllerRevision>::namespaced(place.kube.clone(), place.target.namespace());
    let mut revisions = api::list(&all, &selector.to_string()).await.unwrap_or_default();
    revisions
        .retain(|it| it.owner_references().iter().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref()));
    revisions.sort_by_key(|it| it.revision);
    revisions
}

/// Those that make the kubelet end a container.
fn probes(revision: &ControllerRevision) -> Vec<Option<&Value>> {
    let containers =
        revision.data.as_ref().and_then(|data| data.0.pointer("/spec/template/spec/containers")?.as_array());
    containers
        .into_iter()
        .flatten()
        .flat_map(|it| [it.get("livenessProbe"), it.get("startupProbe")])
        .collect()
}
