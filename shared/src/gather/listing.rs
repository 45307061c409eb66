//! A StatefulSet, and the Pods and PVCs that its selector matches.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::core::Selector;

use super::Kubernetes;
use crate::api::{self, ApiError};
use crate::hosts::Target;
use crate::hosts::statefulset::POD_NAME;
use crate::spec::etcd_container_of;

/// Tenants write selectors, so a longer one is not kept.
const LONGEST_KEPT: usize = 512;

#[derive(Clone, PartialEq)]
pub(super) struct Query {
    selector: String,
    has_claims: bool,
}

pub(super) struct Listing {
    pub pods: Vec<Pod>,
    /// One read in place of one for each. Any that is missing here is asked for by name, so a failure is none.
    pub claims: Vec<PersistentVolumeClaim>,
}

impl Query {
    /// Without a StatefulSet, any Pod that one has made.
    pub(super) fn of(set: Option<&StatefulSet>) -> Self {
        let spec = set.and_then(|set| set.spec.as_ref());
        let selector = spec.and_then(|spec| Selector::try_from(spec.selector.clone()).ok());
        Self {
            selector: selector.map_or_else(|| POD_NAME.to_owned(), |selector| selector.to_string()),
            has_claims: spec
                .is_some_and(|spec| spec.volume_claim_templates.iter().flatten().next().is_some()),
        }
    }

    pub(super) async fn run(&self, kubernetes: &Kubernetes, namespace: &str) -> Result<Listing, ApiError> {
        let claims = async {
            match self.has_claims {
                true => api::list(&kubernetes.api(Some(namespace)), &self.selector).await.unwrap_or_default(),
                false => Vec::new(),
            }
        };
        let pods = kubernetes.api(Some(namespace));
        let (pods, claims) = tokio::join!(api::list(&pods, &self.selector), claims);
        Ok(Listing { pods: pods?, claims })
    }
}

/// Runs the last reading's query meanwhile. Its listing counts only if the StatefulSet still calls for that query.
pub(super) async fn statefulset(
    kubernetes: &Kubernetes,
    target: &Target,
) -> Result<(Option<StatefulSet>, Option<Listing>), ApiError> {
    let (sets, last) = (kubernetes.api(Some(target.namespace())), kubernetes.queries.get(target));
    let listing = async { Ok(async { last.as_ref()?.run(kubernetes, target.namespace()).await.ok() }.await) };
    let (set, listing) = tokio::try_join!(api::get(&sets, target.name()), listing)?;

    let query = Query::of(set.as_ref());
    let listing = listing.filter(|_| last.as_ref() == Some(&query));
    let is_kept = set.as_ref().and_then(etcd_container_of).is_some() && query.selector.len() <= LONGEST_KEPT;
    kubernetes.queries.set(target, is_kept.then_some(query));
    Ok((set, listing))
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use http::{Request, Response};
    use kube::client::Body;
    use serde_json::json;

    use super::*;
    use crate::facts::Location;
    use crate::gather::Reader;
    use crate::spec::SecretAccess;

    #[tokio::test]
    async fn an_early_listing_counts_only_under_the_selector_that_the_statefulset_has_now() {
        let app = Arc::new(Mutex::new("old".to_owned()));
        let api_server = tower::service_fn({
            let app = app.clone();
            move |request: Request<Body>| {
                let answer = match request.uri().path().ends_with("/pods") {
                    true => json!({"metadata": {}, "items": []}),
                    false => json!({"spec": {
                        "selector": {"matchLabels": {"app": *app.lock().unwrap()}},
                        "template": {"spec": {"containers": [{"name": "etcd", "command": ["etcd"]}]}},
                    }}),
                };
                async move { Ok::<_, kube::Error>(Response::new(Body::from(answer.to_string().into_bytes()))) }
            }
        });
        let reader =
            Reader::new(kube::Client::new(api_server, "db"), Location::Inside, SecretAccess::Allowed);
        let target = Target::of_set("db", "etcd");
        let are_listed = async |now: &str| {
            *app.lock().unwrap() = now.to_owned();
            let listed = async || statefulset(&reader.0, &target).await.unwrap().1.is_some();
            [listed().await, listed().await]
        };

        assert_eq!(are_listed("old").await, [false, true]);
        assert_eq!(are_listed("new").await, [false, true]);
        assert_eq!(are_listed(&"x".repeat(LONGEST_KEPT)).await, [false, false]);
    }
}
