//! Stopping the members, and starting them again.

use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::restore::{Restore, Stage};
use etcd_guard_shared::quorum::Health;
use etcd_guard_shared::spec::{is_observed, ordinals};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::ResourceExt;
use serde_json::json;

use super::objects::trial_name;
use super::pods::PAUSE;
use super::{Restorer, workload};
use crate::drivers::statefulset::preflight::is_ordered;
use crate::drivers::statefulset::template::REVISION;
use crate::drivers::{KubeletWait, Observed};
use crate::terminal::error::Result;

impl Restorer<'_> {
    pub(crate) async fn stop(&self, restore: &Restore) -> Result<()> {
        // Peers must find each other before they are Ready, in our Pods and afterwards.
        let transaction = self.look(restore).await?;
        let workload = workload(Observed::new(self.etcd, &transaction))?;
        if let Some(service) = restore.peer_urls.values().find_map(|urls| workload.hiding_service(urls)) {
            workload.publish(service, true).await?;
        }
        self.resize(restore, 0, "Retain").await?;
        // The controller might take them one at a time, and wait for each of the others to be Ready.
        self.remove_pods(restore.peer_urls.keys()).await
    }

    /// Whether someone else has started Pods, which may have written to any volume.
    pub(crate) fn was_disturbed(&self) -> bool {
        !ordinals(&self.set).is_empty()
    }

    pub(crate) async fn start(&self, restore: &mut Restore) -> Result<()> {
        if restore.needs_it_stopped() {
            self.remove_pods(restore.peer_urls.keys()).await?;
        }
        restore.stage = Stage::Starting;
        let set = self.resize(restore, restore.peer_urls.len(), "Delete").await?;
        if !is_ordered(&set) {
            return Ok(());
        }
        // The controller would wait for the first to be Ready, which may take a quorum.
        let transaction = self.look(restore).await?;
        let absent = transaction
            .seen()
            .topology
            .hosts
            .iter()
            .filter(|host| host.uid.is_none() && restore.peer_urls.contains_key(&host.name));
        for mut pod in absent.filter_map(|host| Some(host.template()?.pod.clone())) {
            pod.labels_mut().extend(
                set.status
                    .as_ref()
                    .and_then(|status| Some((REVISION.to_owned(), status.update_revision.clone()?))),
            );
            pod.owner_references_mut().iter_mut().for_each(|owner| owner.block_owner_deletion = None);
            match api::create(&self.pods, &pod).await {
                Err(error) if !error.is_conflict() => return Err(error.into()),
                _ => {}
            }
        }
        Ok(())
    }

    pub(crate) async fn wait_until_healthy(&self, restore: &Restore) -> Result<Observation> {
        let mut kubelet = KubeletWait::default();
        loop {
            let transaction = self.look(restore).await?;
            let seen = transaction.seen();
            // It comes back with a snapshot, and keeps every member from serving.
            let _ = Observed::new(self.etcd, &transaction).disarm_former_members().await;
            // The restored users may not know us.
            let is_locked_out = seen.blind.as_ref().is_some_and(|why| why.is_permanent());
            let trouble = restore.peer_urls.keys().find_map(|seat| {
                let member = seen.member_on(seat).and_then(|id| seen.cluster.member(id));
                let is_up = member.is_some_and(|it| it.health == Health::Healthy)
                    && (seen.blind.is_none() || is_locked_out);
                (!is_up).then(|| {
                    format!(
                        "{seat}: {}",
                        member.and_then(|it| seen.trouble(it.id)).unwrap_or("it does not answer yet")
                    )
                })
            });
            match trouble {
                None if kubelet.goes_on(seen) => {}
                None => return Ok(transaction.into_seen()),
                Some(trouble) => self.progress.detail(&trouble),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// The note goes last, so that whatever is left can be found.
    pub(crate) async fn clear_away(&self, restore: &Restore) -> Result<()> {
        self.remove_pods([&trial_name(&self.set.name_any())]).await?;
        let transaction = self.look(restore).await?;
        workload(Observed::new(self.etcd, &transaction))?.clear_away().await?;
        self.write(None, json!({})).await.map(drop)
    }

    /// Returns once the controller has seen it. Until then, that would undo what we do to Pods.
    async fn resize(&self, restore: &Restore, replicas: usize, when_scaled: &str) -> Result<StatefulSet> {
        let spec = match restore.deletes_claims {
            true => {
                json!({"replicas": replicas, "persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled}})
            }
            false => json!({"replicas": replicas}),
        };
        let mut set = self.write(Some(restore), spec).await?;
        while !is_observed(&set) {
            tokio::time::sleep(PAUSE).await;
            set = api::get(&self.sets, &set.name_any())
                .await?
                .ok_or_else(|| self.etcd.name.refusal("has lost its StatefulSet."))?;
        }
        Ok(set)
    }
}
