//! Gathers all that a diagnosis goes by. Beyond the observation, a read that fails costs its finding, and nothing else.

pub(crate) mod certificates;
pub(crate) mod guard;
mod hashes;
mod pods;

use std::time::Duration;

use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::{Api, ResourceExt};

use crate::connect::etcd::{Etcd, InKubernetes};
use crate::diagnosis::{Background, State};
use crate::terminal::error::Result;

/// Advice must not hold up the answer.
const PATIENCE: Duration = Duration::from_secs(3);

/// A lock whose heartbeat is older than this was left by a plugin that died.
const LIVE_HEARTBEAT: SignedDuration = SignedDuration::from_secs(30);

/// With `verifies`, it also compares the members' hashes, for which each reads its whole database.
pub(crate) async fn state(etcd: &Etcd, verifies: bool) -> Result<State> {
    let place = etcd.in_kubernetes();
    let (observed, full_quota) = tokio::join!(etcd.observe(), promptly(async { full_quota(place?).await }));
    let (seen, connections) = observed?;
    let ((certificates, can_renew), lock_holder, trouble, hashes) = tokio::join!(
        promptly(certificates::expiries(place, &seen, &connections)),
        promptly(async { lock_holder(place?, &seen).await }),
        promptly(async { Some(pods::trouble(place?, &seen).await) }),
        async { Some(verifies.then(|| hashes::compare(&seen, &connections))?.await) },
    );
    let background = Background {
        certificates,
        can_renew,
        lock_holder,
        full_quota,
        hashes,
        ..trouble.unwrap_or_default()
    };
    Ok(State { name: etcd.name.clone(), seen, background })
}

async fn promptly<T: Default>(read: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, Box::pin(read)).await.unwrap_or_default()
}

/// Only a command in the journal can be under way, so a quiet etcd is spared this read.
async fn lock_holder(place: &InKubernetes, seen: &Observation) -> Option<String> {
    seen.ledger.journal.as_ref()?;
    let lock = place.store().read().await.ok()?.lock?;
    (Timestamp::now().duration_since(lock.heartbeat) < LIVE_HEARTBEAT).then_some(lock.holder)
}

async fn full_quota(place: &InKubernetes) -> Option<String> {
    const LEASES: &str = "count/leases.coordination.k8s.io";
    let is_full = |quota: &&ResourceQuota| {
        let counts = quota.status.iter().flat_map(|status| [&status.used, &status.hard]);
        let counts: Vec<u64> =
            counts.filter_map(|counts| counts.as_ref()?.get(LEASES)?.0.parse().ok()).collect();
        matches!(counts.as_slice(), [used, hard] if used >= hard)
    };
    let quotas = api::list(&Api::namespaced(place.kube.clone(), place.target.namespace()), "").await.ok()?;
    let full = quotas.iter().find(is_full)?.name_any();
    (!place.store().exists().await.ok()?).then_some(full)
}
