//! Helm releases. An uninstall that is denied half-way deletes the Secrets and leaves the StatefulSet, so it is teardown.
//!
//! Only Helm's own record of the release tells an uninstall from any other delete.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{Exemptions, HELM_RELEASE, Target, Topology};
use etcd_guard_shared::ledger::{Store, Uninstall};
use etcd_guard_shared::names::is_name;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::{Resource, ResourceExt};

use super::effect::{Action, Effect};
use super::{Review, Reviewed, unrelated};
use crate::report::decision::Outcome;
use crate::request::{is_dry_run, user};

/// Of a Secret, ConfigMap, ServiceAccount or Service of the release.
struct DeletePart;

/// Notes the uninstall in the ledger of each etcd in the release. Helm would go on if this were denied.
pub(super) async fn record(review: &Review<'_>) -> Reviewed {
    let Some(labels) = review.request.object.as_ref().map(ResourceExt::labels) else { return unrelated() };
    let is_uninstalling = labels.get("status").is_some_and(|status| status == "uninstalling");
    let release = labels.get("name").filter(|name| is_uninstalling && is_name(name));
    let Some(release) = release.filter(|_| !is_dry_run(review.request)) else { return unrelated() };

    let uninstall = Uninstall {
        release: release.clone(),
        namespace: review.namespace().to_owned(),
        user: user(review.request).to_owned(),
        since: Timestamp::now(),
    };
    let mut sets = review.look_up(review.guard.reader.of_release(review.namespace(), release)).await?;
    sets.retain(|set| !Exemptions::of(set.meta()).opted_out);
    for set in &sets {
        let target = Target::of_set(&set.namespace().unwrap_or_default(), &set.name_any());
        let store = Store::new(review.guard.kube.clone(), &target);
        review.look_up(store.note_uninstall(&uninstall, set.owner_ref(&()).as_ref())).await?;
    }
    if sets.is_empty() { unrelated() } else { Ok(Outcome::Admitted.into()) }
}

/// Under `strict` the uninstall fails, and must leave what the etcd needs.
pub(super) async fn delete_part(review: &Review<'_>) -> Reviewed {
    let release = review.request.old_object.as_ref().and_then(|old| old.annotations().get(HELM_RELEASE));
    if release.is_none() || !review.guard.strict {
        return unrelated();
    }
    let is_in_it = |set: &StatefulSet| set.annotations().get(HELM_RELEASE) == release;
    let targets =
        review.look_up(review.guard.reader.statefulsets(Some(review.namespace()), is_in_it)).await?;
    review.decide_all(&targets, &DeletePart).await
}

impl Action for DeletePart {
    fn screen(&self, _: &Topology) -> Option<Effect> {
        Some(Effect::None)
    }

    fn effect(&self, _: &Observation) -> Effect {
        Effect::None
    }
}
