//! The Events and logs of Pods whose members are not healthy. A healthy etcd is spared these reads.

use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{EtcdPod, Host};
use etcd_guard_shared::quorum::{Health, SeatState};
use futures::future::join_all;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{ListParams, LogParams};
use kube::{Api, ResourceExt};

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
    let settled_revision = settled_revision(place, seen);
    if ailing.is_empty() {
        return Background { settled_revision: settled_revision.await, ..Background::default() };
    }
    let pods: Vec<_> =
        ailing.iter().filter_map(|host| Some((*host, drivers::of(host.kind).pod_in_reach(host)?))).collect();
    let set = seen.topology.set.iter().filter(|_| pods.len() < ailing.len()).filter_map(|set| set.uid());
    let objects = pods.iter().filter_map(|(_, etcd)| etcd.pod.uid()).chain(set);
    let logs = pods
        .iter()
        .map(async |(host, etcd)| Some((host.name.clone(), log_of_failed_run(place, etcd).await?)));
    let (events, logs, settled_revision, webhooks) = tokio::join!(
        join_all(objects.map(|uid| warnings(place, uid))),
        join_all(logs),
        settled_revision,
        Webhooks::read(&place.kube)
    );
    Background {
        events: events.concat(),
        logs: logs.into_iter().flatten().collect(),
        settled_revision,
        guarding: webhooks.and_then(|webhooks| webhooks.guarding(seen)),
        ..Background::default()
    }
}

async fn warnings(place: &InKubernetes, uid: String) -> Vec<Event> {
    let events = Api::<Event>::namespaced(place.kube.clone(), place.target.namespace());
    let params = ListParams::default().fields(&format!("involvedObject.uid={uid},type=Warning"));
    api::call(&events, "list", events.list(&params)).await.map(|list| list.items).unwrap_or_default()
}

async fn log_of_failed_run(place: &InKubernetes, etcd: &EtcdPod) -> Option<String> {
    let status = etcd
        .pod
        .status
        .as_ref()?
        .container_statuses
        .as_ref()?
        .iter()
        .find(|it| it.name == etcd.container.name)?;
    let now = status.state.as_ref()?;
    now.terminated.as_ref().or(status.last_state.as_ref()?.terminated.as_ref())?;
    let pods = Api::<Pod>::namespaced(place.kube.clone(), place.target.namespace());
    let params = LogParams {
        container: Some(etcd.container.name.clone()),
        // While it waits to be restarted, the failed run's log is still the present one.
        previous: now.running.is_some(),
        tail_lines: Some(100),
        limit_bytes: Some(1 << 18),
        ..LogParams::default()
    };
    api::call(&pods, "get", pods.logs(&etcd.pod.name_any(), &params)).await.ok()
}

async fn settled_revision(place: &InKubernetes, seen: &Observation) -> Option<i64> {
    let status =
        seen.topology.set.as_ref()?.status.as_ref().filter(|it| it.current_revision != it.update_revision)?;
    let revisions = Api::<ControllerRevision>::namespaced(place.kube.clone(), place.target.namespace());
    api::get(&revisions, status.current_revision.as_ref()?).await.ok()??.revision.into()
}
