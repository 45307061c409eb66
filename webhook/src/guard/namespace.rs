//! Namespaces. This is the last moment to object: once one is terminating, all that follows is teardown.

use etcd_guard_shared::hosts::Site;
use etcd_guard_shared::observe::Observation;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::ResourceExt;

use super::hearing::{Effect, Motion};
use super::{Review, Reviewed, unrelated};

struct Request {
    strict: bool,
}

pub(super) async fn delete(review: &Review<'_>) -> Reviewed {
    let old: Namespace = review.old_object()?;
    if old.metadata.deletion_timestamp.is_some() {
        return unrelated();
    }
    let is_running =
        |pod: &Pod| pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Running");
    let targets = review.look_up(review.guard.surveyor.behind_pods(&old.name_any(), "", is_running)).await?;
    review.hear_all(&targets, &Request { strict: review.guard.strict }).await
}

impl Request {
    fn effect(&self) -> Effect {
        let loss = "is running in this namespace, and goes with it, data and all.".to_owned();
        if self.strict { Effect::Forbidden(loss) } else { Effect::Warns(vec![loss]) }
    }
}

impl Motion for Request {
    fn screen(&self, _: &Site) -> Option<Effect> {
        Some(self.effect())
    }

    fn weigh(&self, _: &Observation) -> Effect {
        self.effect()
    }
}
