//! Whether the webhook is called for an etcd.

use std::collections::BTreeMap;

use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Namespace;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};

use crate::diagnosis::Guarding;

pub(crate) struct Webhooks {
    ours: Vec<ValidatingWebhook>,
    /// Of each namespace.
    labels: BTreeMap<String, BTreeMap<String, String>>,
}

impl Webhooks {
    /// For one namespace or, with `None`, for all. `None` if the user may not look.
    pub(crate) async fn read(kube: &Client, namespace: Option<&str>) -> Option<Self> {
        let (configurations, namespaces) =
            (Api::<ValidatingWebhookConfiguration>::all(kube.clone()), Api::<Namespace>::all(kube.clone()));
        let selector =
            namespace.map(|name| format!("kubernetes.io/metadata.name={name}")).unwrap_or_default();
        let (configurations, namespaces) =
            tokio::try_join!(api::list(&configurations, ""), api::list(&namespaces, &selector)).ok()?;
        let all =
            configurations.into_iter().flat_map(|configuration| configuration.webhooks.unwrap_or_default());
        Some(Self {
            ours: all.filter(|webhook| webhook.name.ends_with(".etcd-guard.io")).collect(),
            labels: namespaces
                .iter()
                .map(|namespace| (namespace.name_any(), namespace.labels().clone()))
                .collect(),
        })
    }

    pub(crate) fn guarding(&self, seen: &Observation) -> Option<Guarding> {
        let (labels, exemptions) =
            (self.labels.get(seen.topology.target.as_ref()?.namespace())?, &seen.topology.exemptions);
        let is_called = |webhook: &&ValidatingWebhook| {
            Selector::try_from(webhook.namespace_selector.clone().unwrap_or_default())
                .is_ok_and(|it| it.matches(labels))
        };
        let called: Vec<_> = self.ours.iter().filter(is_called).collect();
        Some(match () {
            () if called.is_empty() || exemptions.opted_out => Guarding::No,
            // The chart has entries that fail closed only when it enforces.
            () if called.iter().all(|it| it.failure_policy.as_deref() == Some("Ignore")) => {
                Guarding::WarnOnly
            }
            () if exemptions.allow.as_ref().and_then(|it| it.in_force_at(seen.now)).is_some() => {
                Guarding::Overridden
            }
            () => Guarding::Yes,
        })
    }
}
