//! What only findings need. A read that fails costs its finding, and nothing else.

use std::time::Duration;

use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::credentials::MountedCertificate;
use etcd_guard_shared::gather::Connections;
use etcd_guard_shared::hosts::Topology;
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::{Api, ResourceExt};

use crate::connect::etcd::InKubernetes;
use crate::diagnosis::{Background, PeerService, Publishes};

/// Advice must not hold up the answer.
const PATIENCE: Duration = Duration::from_secs(2);

/// A lock whose heartbeat is older than this was left by a plugin that died.
const LIVE_HEARTBEAT: SignedDuration = SignedDuration::from_secs(30);

pub(super) async fn read(place: &InKubernetes, seen: &Observation, connections: &Connections) -> Background {
    let (certificates, lock_holder, full_quota) = tokio::join!(
        promptly(certificates(&seen.topology, connections)),
        promptly(lock_holder(place, seen)),
        promptly(full_quota(place, seen)),
    );
    Background { certificates, peer_service: peer_service(&seen.topology), lock_holder, full_quota }
}

async fn promptly<T: Default>(read: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, read).await.unwrap_or_default()
}

async fn certificates(topology: &Topology, connections: &Connections) -> Vec<MountedCertificate> {
    let pods = topology.hosts.iter().filter(|host| host.uid.is_some()).filter_map(|host| host.pod.as_deref());
    let mut distinct = Vec::new();
    for certificate in join_all(pods.map(|pod| connections.certificates(pod))).await.into_iter().flatten() {
        if !distinct.contains(&certificate) {
            distinct.push(certificate);
        }
    }
    distinct
}

fn peer_service(topology: &Topology) -> Option<PeerService> {
    let name = topology.set.as_ref()?.spec.as_ref()?.service_name.clone()?;
    let publishes = match topology.peer_service().and_then(|service| service.spec.as_ref()) {
        Some(spec) if spec.publish_not_ready_addresses == Some(true) => Publishes::AllPods,
        Some(spec) if spec.cluster_ip.as_deref() == Some("None") => Publishes::ReadyPods,
        // One with an address of its own is not what members find each other by.
        Some(_) => return None,
        None if topology.lacks_peer_service() => Publishes::Nothing,
        None => return None,
    };
    Some(PeerService { name, publishes })
}

/// Only a command in the journal can be under way, so a quiet etcd is spared this read.
async fn lock_holder(place: &InKubernetes, seen: &Observation) -> Option<String> {
    seen.ledger.journal.as_ref()?;
    let lock = place.store().read().await.ok()?.lock?;
    (Timestamp::now().duration_since(lock.heartbeat) < LIVE_HEARTBEAT).then_some(lock.holder)
}

async fn full_quota(place: &InKubernetes, seen: &Observation) -> Option<String> {
    const LEASES: &str = "count/leases.coordination.k8s.io";
    let is_full = |quota: &&ResourceQuota| {
        let counts = quota.status.iter().flat_map(|status| [&status.used, &status.hard]);
        let counts: Vec<u64> =
            counts.filter_map(|counts| counts.as_ref()?.get(LEASES)?.0.parse().ok()).collect();
        matches!(counts.as_slice(), [used, hard] if used >= hard)
    };
    let quotas =
        api::list(&Api::namespaced(place.kube.clone(), seen.topology.target.as_ref()?.namespace()), "")
            .await
            .ok()?;
    let full = quotas.iter().find(is_full)?.name_any();
    (!place.store().exists().await.ok()?).then_some(full)
}
