//! Setting and clearing the annotation that has the webhook admit everything.

use etcd_guard_shared::api;
use etcd_guard_shared::hosts::{ALLOW_UNTIL, Topology};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{ApiResource, GroupVersionKind, Patch};
use serde_json::json;

use crate::drivers;
use crate::terminal::error::{Error, Result};
use crate::terminal::output;

/// An object that carries the annotation, however old, is not protected while the webhook is down.
pub(crate) fn has_expired(topology: &Topology) -> bool {
    topology.exemptions.allow.as_ref().is_some_and(|allow| allow.in_force_at(Timestamp::now()).is_none())
}

/// With no `end`, clears it.
pub(crate) async fn set(kube: &kube::Client, topology: &Topology, end: Option<Timestamp>) -> Result<()> {
    let carriers = drivers::of(topology.kind).override_carriers(topology);
    if carriers.is_empty() {
        let error =
            Error::Failed("you may not get namespace kube-system, which carries the override.".to_owned());
        return Err(error.and("Ask for a Role that allows it."));
    }
    let patch = Patch::Merge(json!({"metadata": {"annotations": {ALLOW_UNTIL: end}}}));
    let annotate = async |carrier: &ObjectReference| {
        let objects = api::dynamic(kube, carrier.namespace.as_deref(), &resource_of(carrier));
        api::patch(&objects, carrier.name.as_deref().unwrap_or_default(), &patch).await.map(drop)
    };
    let on_owner = match topology.owner.as_ref().filter(|_| topology.owner_carries_override) {
        Some(owner) => Some(annotate(owner).await),
        None => None,
    };
    for carrier in &carriers {
        match (annotate(carrier).await, &on_owner) {
            // etcd-druid's own webhook refuses every edit of its StatefulSet.
            (Err(error), Some(Ok(()))) if error.is_denial() => {}
            (annotated, _) => annotated?,
        }
    }
    if let Some(Err(error)) = on_owner {
        output::note(format_args!("Only the StatefulSet was changed, which its operator may undo: {error}"));
    }
    Ok(())
}

fn resource_of(object: &ObjectReference) -> ApiResource {
    let api_version = object.api_version.as_deref().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, object.kind.as_deref().unwrap_or_default()))
}
