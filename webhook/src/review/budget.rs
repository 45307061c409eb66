//! PodDisruptionBudgets. The API server asks them after us, and an eviction that one refuses would
//! otherwise hold a reservation for nothing, renewed by every retry of the drain.

use etcd_guard_shared::api::{self, ApiError};
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::quorum::Change;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};

/// The name of a budget that would refuse this eviction now.
pub(super) async fn refusing(
    kube: &Client,
    seen: &Observation,
    change: &Change,
) -> Result<Option<String>, ApiError> {
    let host = change.members().first().and_then(|member| seen.host_of(*member));
    let Some((host, etcd)) = host.and_then(|host| Some((host, host.pod.as_ref()?))) else { return Ok(None) };
    let budgets =
        api::list(&Api::namespaced(kube.clone(), &etcd.pod.namespace().unwrap_or_default()), "").await?;
    Ok(budgets.iter().find(|budget| refuses(budget, &etcd.pod, host.ready)).map(ResourceExt::name_any))
}

fn refuses(budget: &PodDisruptionBudget, pod: &Pod, ready: bool) -> bool {
    let Some(spec) = &budget.spec else { return false };
    let selector = spec.selector.clone().and_then(|selector| Selector::try_from(selector).ok());
    let pending = pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Pending");
    if pending || !selector.is_some_and(|selector| selector.matches(pod.labels())) {
        return false;
    }
    let status = budget.status.clone().unwrap_or_default();
    let spares_unready = spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
        || (status.desired_healthy > Some(0) && status.current_healthy >= status.desired_healthy);
    status.disruptions_allowed < Some(1) && (ready || !spares_unready)
}
