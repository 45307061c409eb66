//! Stopping a StatefulSet's members, reading and replacing their volumes through seed Pods, and starting them again.
//!
//! Each stage starts by clearing away what an interrupted run of it has left.

mod copies;
mod fill;
mod objects;
mod pods;
mod preflight;
mod running;

use etcd_guard_shared::api::{self, FIELD_MANAGER};
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::hosts::ALLOW_UNTIL;
use etcd_guard_shared::hosts::restore::{RESTORE, Restore, Stage};
use etcd_guard_shared::transaction::Transaction;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

pub(crate) use self::copies::{Copy, Unread};
use super::seed::Seed;
use super::workload::Workload;
use crate::connect::etcd::Etcd;
use crate::drivers::Observed;
use crate::terminal::error::{Error, Result};
use crate::terminal::progress::Progress;

/// Long enough for clocks that differ. It is renewed for each stage, and taken off at the end.
const OVERRIDE: SignedDuration = SignedDuration::from_mins(5);
/// A field that we edit becomes ours, and Helm's next change to it would conflict. So this manager goes again at the end.
const PASSING_MANAGER: &str = "kubectl-etcd-restore";

pub(crate) struct Restorer<'a> {
    etcd: &'a Etcd,
    progress: &'a Progress,
    /// With one, volumes are wiped in place. Otherwise their PVCs are replaced.
    pub wipe_image: Option<&'a str>,
    set: StatefulSet,
    sets: Api<StatefulSet>,
    pods: Api<Pod>,
}

impl<'a> Restorer<'a> {
    pub(crate) fn new(
        at: Observed<'_>,
        etcd: &'a Etcd,
        progress: &'a Progress,
        wipe_image: Option<&'a str>,
    ) -> Result<Self> {
        let Workload { set, sets, pods, .. } = workload(at)?;
        Ok(Self { etcd, progress, wipe_image, set: set.clone(), sets, pods })
    }

    /// Stores how far it has got, with an override for what comes next.
    pub(crate) async fn note(&self, restore: &Restore) -> Result<()> {
        self.write(Some(restore), json!({})).await.map(drop)
    }

    async fn write(&self, restore: Option<&Restore>, spec: Value) -> Result<StatefulSet> {
        let text = restore
            .map(serde_json::to_string)
            .transpose()
            .map_err(|error| Error::Failed(format!("cannot note the file's name: {error}.\nRename it.")))?;
        let before = self.set.annotations();
        let users_own = before.get(ALLOW_UNTIL).filter(|_| !before.contains_key(RESTORE)).cloned();
        let allow = match restore.map(|restore| restore.stage) {
            None | Some(Stage::Preparing) => users_own,
            Some(_) => Timestamp::now().saturating_add(OVERRIDE).ok().map(|end| end.to_string()),
        };
        let annotations = json!({RESTORE: text, ALLOW_UNTIL: allow});
        let mut metadata = json!({"uid": self.set.uid(), "annotations": annotations});
        if restore.is_none()
            && let Some(set) = api::get(&self.sets, &self.set.name_any()).await?
        {
            let others =
                set.managed_fields().iter().filter(|entry| entry.manager.as_deref() != Some(PASSING_MANAGER));
            json_patch::merge(&mut metadata, &json!({"managedFields": Vec::from_iter(others)}));
        }
        let manager =
            if restore.is_some_and(|it| !it.owns_replicas) { PASSING_MANAGER } else { FIELD_MANAGER };
        let params = PatchParams { field_manager: Some(manager.to_owned()), ..PatchParams::default() };
        let (name, patch) = (self.set.name_any(), Patch::Merge(json!({"metadata": metadata, "spec": spec})));
        Ok(api::call(&self.sets, "patch", self.sets.patch(&name, &params, &patch)).await?)
    }

    async fn look(&self, restore: &Restore) -> Result<Transaction> {
        self.etcd
            .look(&Scope { seats: restore.peer_urls.keys().cloned().collect(), ..Scope::default() })
            .await
    }
}

fn workload(at: Observed<'_>) -> Result<Workload<'_>> {
    Workload::of(at)
        .ok_or_else(|| at.etcd.name.refusal("has no StatefulSet.\nCreate it again, with the same replicas."))
}

async fn seeds<'a>(
    workload: &Workload<'a>,
    seats: impl IntoIterator<Item = &String>,
) -> Result<Vec<Seed<'a>>> {
    let mut seeds = Vec::new();
    for seat in seats {
        let refusal =
            |why: &str| workload.at.etcd.name.refusal(format!("cannot have {seat} restored: {why}"));
        let host = workload
            .at
            .seen
            .topology
            .host(seat)
            .ok_or_else(|| refusal("it is none of its StatefulSet's Pods."))?;
        seeds.push(workload.seed(host).await.map_err(|why| refusal(&why))?);
    }
    Ok(seeds)
}
