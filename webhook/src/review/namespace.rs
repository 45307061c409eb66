//! Namespaces. This is the last moment to object: once one is terminating, all that follows is teardown.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::Topology;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::ResourceExt;

use super::effect::{Action, Effect};
use super::{Review, Reviewed, unrelated};

struct Delete {
    strict: bool,
}

pub(super) async fn delete(review: &Review<'_>) -> Reviewed {
    let old: Namespace = review.old_object()?;
    if old.metadata.deletion_timestamp.is_some() {
        return unrelated();
    }
    let is_running =
        |pod: &Pod| pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Running");
    let targets = review.look_up(review.guard.reader.behind_pods(&old.name_any(), "", is_running)).await?;
    review.decide_all(&targets, &Delete { strict: review.guard.strict }).await
}

impl Delete {
    fn loss(&self) -> Effect {
        let loss = "is running in this namespace, and goes with it, data and all.".to_owned();
        if self.strict { Effect::Forbidden(loss) } else { Effect::Warns(vec![loss]) }
    }
}

impl Action for Delete {
    fn screen(&self, _: &Topology) -> Option<Effect> {
        Some(self.loss())
    }

    fn effect(&self, _: &Observation) -> Effect {
        self.loss()
    }
}
