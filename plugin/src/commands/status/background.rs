//! What only findings need. A read that fails costs its finding, and nothing else.

use std::time::Duration;

use etcd_guard_shared::api;
use etcd_guard_shared::credentials::MountedCertificate;
use etcd_guard_shared::hosts::Site;
use etcd_guard_shared::ledger::Store;
use etcd_guard_shared::observe::Observation;
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Service;
use kube::Api;

/// Advice must not hold up the answer.
const PATIENCE: Duration = Duration::from_secs(2);

/// A lock whose heartbeat is older than this was left by a plugin that died.
const LIVE_HEARTBEAT: SignedDuration = SignedDuration::from_secs(30);

#[derive(Default)]
pub(super) struct Background {
    pub certificates: Vec<MountedCertificate>,
    pub peer_service: Option<PeerService>,
    pub lock_holder: Option<String>,
    /// What stands in for TARGET in a command, where there is no Kubernetes.
    pub endpoint_flags: String,
}

/// The Service that gives a StatefulSet's Pods their names.
pub(super) struct PeerService {
    pub name: String,
    pub publishes: Publishes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Publishes {
    AllPods,
    ReadyPods,
    /// There is no such Service.
    Nothing,
}

impl Background {
    pub(super) async fn read(kube: &kube::Client, seen: &Observation) -> Self {
        let (certificates, peer_service, lock_holder) = tokio::join!(
            promptly(certificates(&seen.site)),
            promptly(peer_service(kube, &seen.site)),
            promptly(lock_holder(kube, seen)),
        );
        Self { certificates, peer_service, lock_holder, ..Self::default() }
    }
}

async fn promptly<T: Default>(read: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, read).await.unwrap_or_default()
}

async fn certificates(site: &Site) -> Vec<MountedCertificate> {
    let Some(layout) = site.statefulset() else { return Vec::new() };
    let pods = site.hosts.iter().filter(|host| host.uid.is_some()).filter_map(|host| host.pod.as_deref());
    let mut distinct = Vec::new();
    for certificate in join_all(pods.map(|pod| layout.certificates(pod))).await.into_iter().flatten() {
        if !distinct.contains(&certificate) {
            distinct.push(certificate);
        }
    }
    distinct
}

async fn peer_service(kube: &kube::Client, site: &Site) -> Option<PeerService> {
    let name = site.statefulset()?.set.as_ref()?.spec.as_ref()?.service_name.clone()?;
    let services = Api::<Service>::namespaced(kube.clone(), site.target.as_ref()?.namespace());
    let publishes = match api::get(&services, &name).await.ok()?.and_then(|service| service.spec) {
        Some(spec) if spec.publish_not_ready_addresses == Some(true) => Publishes::AllPods,
        Some(spec) if spec.cluster_ip.as_deref() == Some("None") => Publishes::ReadyPods,
        // One with an address of its own is not what members find each other by.
        Some(_) => return None,
        None => Publishes::Nothing,
    };
    Some(PeerService { name, publishes })
}

/// Only a command in the journal can be under way, so a quiet etcd is spared this read.
async fn lock_holder(kube: &kube::Client, seen: &Observation) -> Option<String> {
    let target = seen.site.target.as_ref().filter(|_| seen.ledger.journal.is_some())?;
    let lock = Store::new(kube.clone(), target).read().await.ok()?.lock?;
    (Timestamp::now().duration_since(lock.heartbeat) < LIVE_HEARTBEAT).then_some(lock.holder)
}
