//! Keeps the Secret, the caBundle and this replica's certificate in step.
//!
//! Every replica runs this, with no leader: each write is a compare-and-swap, and the loser reads again.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration},
        core::v1::Secret,
    },
};
use kube::{
    Api,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tracing::info;

use super::{
    Serving,
    pair::Authority,
    store::{Policy, Store},
};

const FIELD_MANAGER: &str = "etcd-guard";
const SYNC_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Manager {
    secrets: Api<Secret>,
    secret: String,
    configurations: Api<ValidatingWebhookConfiguration>,
    configuration: String,
    policy: Policy,
    serving: Arc<Serving>,
    /// The store as last seen, and since when the caBundle has matched it.
    published: Option<(Store, Instant)>,
}

impl Manager {
    pub(crate) fn new(
        kube: &kube::Client,
        secret: &str,
        configuration: &str,
        policy: Policy,
        serving: Arc<Serving>,
    ) -> Self {
        Self {
            secrets: Api::default_namespaced(kube.clone()),
            secret: secret.into(),
            configurations: Api::all(kube.clone()),
            configuration: configuration.into(),
            policy,
            serving,
            published: None,
        }
    }

    pub(crate) async fn run(mut self) {
        loop {
            let result = timeout(SYNC_TIMEOUT, self.sync()).await.context("the API server did not answer");
            let result = result.flatten();
            let pause = if result.is_ok() { self.policy.poll() } else { RETRY.min(self.policy.poll()) };
            if !result.as_ref().is_err_and(lost_a_race) {
                self.serving.report(result);
            }
            sleep(pause).await;
        }
    }

    async fn sync(&mut self) -> anyhow::Result<()> {
        // Read before the Secret: a bundle from a stale Secret then fails its compare-and-swap.
        let configuration = self.configurations.get(&self.configuration).await;
        let configuration = configuration
            .with_context(|| format!("cannot read ValidatingWebhookConfiguration {}", self.configuration))?;
        let entries = configuration.webhooks.as_deref().unwrap_or_default();
        let store =
            self.renew(entries).await.with_context(|| format!("cannot keep Secret {}", self.secret))?;

        let bundle = ByteString(Authority::bundle(&store.authorities));
        if entries.iter().any(|entry| entry.client_config.ca_bundle.as_ref() != Some(&bundle)) {
            self.published = None;
            self.publish(&configuration.metadata, entries, &bundle)
                .await
                .with_context(|| format!("cannot set the caBundle of {}", self.configuration))?;
        }

        // API servers need a moment to see a new bundle, so a replica that is serving waits one round.
        let known = self.published.as_ref().is_some_and(|(seen, _)| seen.authorities == store.authorities);
        if known || !self.serving.has_certificate() {
            self.serving.set(&store.current);
        }
        if self.published_for(&store).is_none() {
            self.published = Some((store, Instant::now()));
        }
        Ok(())
    }

    async fn renew(&self, entries: &[ValidatingWebhook]) -> anyhow::Result<Store> {
        let mut secret = self.read_secret().await?;
        let data = secret.data.get_or_insert_default();
        let now = Timestamp::now();
        let stored = Store::read(data, &self.policy, now);
        let store = match stored.clone() {
            Some(store) => {
                let settled = self.published_for(&store).is_some_and(|age| age >= self.policy.overlap());
                store.advance(&self.policy, now, settled)?
            }
            None => {
                let trusted = entries.iter().find_map(|entry| entry.client_config.ca_bundle.as_ref());
                let trusted = trusted.map(|bundle| Authority::parse_bundle(&bundle.0)).unwrap_or_default();
                Store::issue(trusted, &self.policy, now)?
            }
        };
        if stored.as_ref() != Some(&store) {
            store.write(data);
            let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
            self.secrets.replace(&self.secret, &params, &secret).await?;
            info!(secret = self.secret, from_scratch = stored.is_none(), "stored certificates");
        }
        Ok(store)
    }

    async fn read_secret(&self) -> kube::Result<Secret> {
        if let Some(secret) = self.secrets.get_opt(&self.secret).await? {
            return Ok(secret);
        }
        // RBAC can limit an apply to one name, which it cannot do for a plain create.
        let empty = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": self.secret}});
        self.secrets.patch(&self.secret, &PatchParams::apply(FIELD_MANAGER), &Patch::Apply(empty)).await
    }

    /// A patch, since a replace would drop any field that this build does not know.
    async fn publish(
        &self,
        read: &ObjectMeta,
        entries: &[ValidatingWebhook],
        bundle: &ByteString,
    ) -> kube::Result<()> {
        let entries: Vec<_> = entries
            .iter()
            .map(|entry| json!({"name": entry.name, "clientConfig": {"caBundle": bundle}}))
            .collect();
        let patch = json!({"metadata": {"resourceVersion": read.resource_version}, "webhooks": entries});
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        self.configurations.patch(&self.configuration, &params, &Patch::Strategic(patch)).await?;
        info!(configuration = self.configuration, "published the caBundle");
        Ok(())
    }

    fn published_for(&self, store: &Store) -> Option<Duration> {
        self.published.as_ref().filter(|(seen, _)| seen == store).map(|(_, since)| since.elapsed())
    }
}

fn lost_a_race(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409)
}
