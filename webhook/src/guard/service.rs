//! The peers' headless Service. Without it members run on, and each one that restarts cannot find the others.

use etcd_guard_shared::hosts::Site;
use etcd_guard_shared::observe::{Observation, Sighting};
use etcd_guard_shared::spec::Url;
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::ResourceExt;
use kube::core::Selector;

use super::hearing::{Effect, Motion};
use super::{Review, Reviewed, unrelated};

struct Request {
    service: String,
}

pub(super) async fn delete(review: &Review<'_>) -> Reviewed {
    let old: Service = review.old_object()?;
    let service = old.name_any();
    let headless = old.spec.filter(|spec| spec.cluster_ip.as_deref() == Some("None"));
    let Some(selector) = headless.and_then(|spec| spec.selector) else { return unrelated() };

    let selector = selector.into_iter().collect::<Selector>().to_string();
    let is_named_by_it =
        |pod: &Pod| pod.spec.as_ref().and_then(|spec| spec.subdomain.as_ref()) == Some(&service);
    let targets = review
        .look_up(review.guard.surveyor.behind_pods(review.namespace(), &selector, is_named_by_it))
        .await?;
    review.hear_all(&targets, &Request { service }).await
}

impl Motion for Request {
    fn screen(&self, _: &Site) -> Option<Effect> {
        None
    }

    fn weigh(&self, seen: &Observation) -> Effect {
        if seen.members.len() < 2 || !seen.members.iter().any(|member| self.resolves(member)) {
            return Effect::None;
        }
        let service = &self.service;
        Effect::Forbidden(format!(
            "finds its peers through Service {service}. Without it, a member that restarts cannot rejoin."
        ))
    }
}

impl Request {
    /// A member whose URLs we do not know most likely uses the Service that its StatefulSet names.
    fn resolves(&self, member: &Sighting) -> bool {
        let urls = &member.listed.peer_urls;
        let through_it = |url: Url| url.resolves_through(&self.service);
        urls.is_empty() || urls.iter().filter_map(|url| url.parse().ok()).any(through_it)
    }
}
