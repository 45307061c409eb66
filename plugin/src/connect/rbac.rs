//! Asking RBAC before the first write, so that a missing verb never leaves a job half done.

use std::collections::BTreeSet;

use etcd_guard_shared::api;
use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::{Api, Client, Resource};

use crate::terminal::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Permission {
    verb: &'static str,
    group: String,
    resource: String,
    namespace: Option<String>,
    /// A Role may be limited to certain names.
    name: Option<String>,
}

impl Permission {
    pub(crate) fn new<K: Resource>(verb: &'static str, api: &Api<K>, name: Option<&str>) -> Self {
        let url = api.resource_url();
        let group = url.strip_prefix("/apis/").and_then(|rest| rest.split('/').next()).unwrap_or_default();
        let resource = url.rsplit('/').next().unwrap_or_default();
        let namespace = api.namespace().map(str::to_owned);
        Self {
            verb,
            group: group.to_owned(),
            resource: resource.to_owned(),
            namespace,
            name: name.map(str::to_owned),
        }
    }

    pub(crate) fn on(self, subresource: &str) -> Self {
        Self { resource: format!("{}/{subresource}", self.resource), ..self }
    }

    async fn is_missing(&self, kube: &Client) -> Result<bool> {
        let mut parts = self.resource.split('/').map(str::to_owned);
        let attributes = ResourceAttributes {
            verb: Some(self.verb.to_owned()),
            group: Some(self.group.clone()),
            resource: parts.next(),
            subresource: parts.next(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            ..ResourceAttributes::default()
        };
        let spec =
            SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let review =
            api::create(&Api::all(kube.clone()), &SelfSubjectAccessReview { spec, ..Default::default() })
                .await?;
        Ok(review.status.is_some_and(|status| !status.allowed))
    }
}

pub(crate) async fn require(kube: &Client, permissions: impl IntoIterator<Item = Permission>) -> Result<()> {
    let permissions: BTreeSet<_> = permissions.into_iter().collect();
    let answers = try_join_all(permissions.iter().map(|permission| permission.is_missing(kube))).await?;
    let missing =
        permissions.iter().zip(answers).filter(|(_, is_missing)| *is_missing).map(|(permission, _)| {
            let place = permission
                .namespace
                .as_ref()
                .map(|namespace| format!(" in namespace {namespace}"))
                .unwrap_or_default();
            format!("{} {}{place}", permission.verb, permission.resource)
        });
    let missing: Vec<_> = missing.collect::<BTreeSet<_>>().into_iter().collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::Failed(format!(
        "you may not {}.\nNothing was changed. Ask for a Role that allows it.",
        missing.join(", or ")
    )))
}
