//! The peers' headless Service. Without it members run on, and each one that restarts cannot find the others.

use etcd_guard_shared::assess::{MemberDetail, Observation};
use etcd_guard_shared::hosts::Topology;

use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;
use kube::core::Selector;

use super::effect::{Action, Effect};
use super::{Review, Reviewed, release};

struct Delete {
    service: String,
}

pub(super) async fn delete(review: &Review<'_>) -> Reviewed {
    let old: Service = review.old_object()?;
    let service = old.name_any();
    let headless = old.spec.filter(|spec| spec.cluster_ip.as_deref() == Some("None"));
    let Some(selector) = headless.and_then(|spec| spec.selector) else {
        return release::delete_part(review).await;
    };

    let selector = selector.into_iter().collect::<Selector>().to_string();
    let is_named_by_it =
        |pod: &Pod| pod.spec.as_ref().and_then(|spec| spec.subdomain.as_ref()) == Some(&service);
    let targets = review
        .look_up(review.guard.reader.behind_pods(review.namespace(), &selector, is_named_by_it))
        .await?;
    review.decide_all(&targets, &Delete { service }).await
}

impl Action for Delete {
    fn screen(&self, _: &Topology) -> Option<Effect> {
        None
    }

    fn effect(&self, seen: &Observation) -> Effect {
        if seen.members.len() < 2 || !seen.members.iter().any(|member| self.resolves(member)) {
            return Effect::None;
        }
        let service = &self.service;
        Effect::Forbidden(format!(
            "finds its peers through Service {service}. Without it, a member that restarts cannot rejoin."
        ))
    }
}

impl Delete {
    /// A member whose URLs we do not know most likely uses the Service that its StatefulSet names.
    fn resolves(&self, member: &MemberDetail) -> bool {
        member.listed.peer_urls.is_empty()
            || member.listed.peers().any(|url| url.resolves_through(&self.service))
    }
}
