//! The stages of a restore, each noted on the StatefulSet before the next begins.

use std::time::Duration;

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::hosts::restore::{Stage, Verb};
use etcd_guard_shared::quorum::Step;
use jiff::Timestamp;

use super::notes::{RESTART_WATCHERS, on_contents};
use super::plan::{Plan, shown, source};
use crate::drivers::{Observed, Restorer, StepError};
use crate::jobs::lock::Lock;
use crate::terminal::error::{Error, Result};
use crate::terminal::output::quoted;
use crate::terminal::progress::Progress;

/// How long to wait for members that are only being started again as they were.
const RETURN_TIME: Duration = Duration::from_secs(90);

pub(super) struct Run<'a> {
    /// The look that the plan was made from.
    pub at: Observed<'a>,
    pub restorer: &'a Restorer<'a>,
    pub progress: &'a Progress,
    pub lock: &'a Lock<'a>,
    pub plan: Plan,
    pub afterwards: Vec<String>,
    /// Nothing of it is left in the cluster.
    pub has_ended: bool,
}

impl Run<'_> {
    pub(super) async fn pursue(&mut self) -> Result<Observation> {
        if self.plan.turns_back {
            self.turn_back().await?;
            return Ok(self.at.etcd.look(&Scope::default()).await?.into_seen());
        }
        if self.plan.restore.stage <= Stage::Saving
            && let Err(error) = self.stop_and_save().await
        {
            self.progress.cut_short();
            // If this fails too, the first error is still the one to mend.
            let _ = self.turn_back().await;
            return Err(error);
        }
        if self.plan.restore.stage == Stage::Restoring {
            self.fill().await?;
        }
        self.progress.step(self.plan.starting());
        self.restorer.start(&mut self.plan.restore).await?;
        let seen = self.restorer.wait_until_healthy(&self.plan.restore).await?;
        self.restorer.clear_away(&self.plan.restore).await?;
        self.has_ended = true;
        self.sum_up();
        Ok(seen)
    }

    async fn stop_and_save(&mut self) -> Result<()> {
        if self.plan.restore.stage == Stage::Preparing {
            // What an interrupted join has left would be in the way.
            if let Err(failed) = self.at.take(self.lock, &Step::RestoreTemplate).await {
                let (StepError::Fatal(error) | StepError::Transient(error)) = failed.error;
                return Err(error);
            }
            self.restorer.note(&self.plan.restore).await?;
            if let Some(snapshot) = &self.plan.snapshot {
                self.progress.step(Plan::trying(snapshot));
                if !self.restorer.try_out(&self.plan.restore, snapshot).await? {
                    self.progress.note("  Skipped: a ResourceQuota has no room for that Pod.");
                }
            }
        }
        self.progress.step(self.plan.stopping());
        self.plan.restore.stage = Stage::Saving;
        self.restorer.stop(&self.plan.restore).await?;

        let mut saved = None;
        if let Some(path) = self.plan.undo_file.clone() {
            self.progress.step(self.plan.saving(&path));
            saved = self.save(&path).await?;
        }
        let (restore, mut survivor) = (&mut self.plan.restore, None);
        if let Some((saved, seat)) = saved {
            restore.revision = restore.revision.max(saved.contents.revision);
            restore.undo_file = std::path::absolute(&saved.path).ok().filter(|_| self.plan.keeps_undo_file);
            if restore.command == Verb::Recover {
                let credentials = self.at.connections.credentials().await.unwrap_or_default();
                let has_alarm = !saved.contents.alarms.is_empty();
                self.afterwards.extend(
                    on_contents(&self.at.etcd.name, &saved.contents, &credentials)
                        .pop()
                        .filter(|_| has_alarm),
                );
                (self.plan.snapshot, survivor) = (Some(saved), seat);
            }
        }
        restore.source =
            self.plan.snapshot.as_ref().map(|it| source(it, restore.revision, survivor, Timestamp::now()));
        let mut next = restore.clone();
        next.stage = Stage::Restoring;
        self.restorer.note(&next).await?;
        *restore = next;
        Ok(())
    }

    async fn fill(&mut self) -> Result<()> {
        self.progress.step(self.plan.filling(self.restorer.wipe_image.is_some()));
        let Plan { restore, snapshot, is_resumed, .. } = &mut self.plan;
        let (snapshot, source) = snapshot
            .as_ref()
            .zip(restore.source.clone())
            .ok_or_else(|| Error::Failed("no file is noted to restore.\nName one to restore.".to_owned()))?;
        if *is_resumed {
            self.restorer.stop(restore).await?;
        }
        // The survivor's volume stays until the others hold what it does.
        let left = restore.peer_urls.keys().filter(|seat| !restore.restored.contains(*seat)).cloned();
        let (last, first): (Vec<_>, Vec<_>) = left.partition(|seat| source.survivor.as_ref() == Some(seat));
        let mut was_raised = true;
        for seats in [first, last].into_iter().filter(|seats| !seats.is_empty()) {
            was_raised &= self.restorer.fill(restore, &source, &seats, snapshot).await?;
            restore.restored.extend(seats);
            self.restorer.note(restore).await?;
        }
        self.afterwards.extend((!was_raised).then(|| RESTART_WATCHERS.to_owned()));
        Ok(())
    }

    async fn turn_back(&mut self) -> Result<()> {
        self.progress.step(self.plan.turning_back());
        let restore = &mut self.plan.restore;
        if restore.stage > Stage::Preparing {
            restore.source = None;
            self.restorer.start(restore).await?;
            if restore.was_serving {
                let _ = tokio::time::timeout(RETURN_TIME, self.restorer.wait_until_healthy(restore)).await;
            }
        }
        self.restorer.clear_away(restore).await?;
        self.has_ended = true;
        Ok(())
    }

    fn sum_up(&mut self) {
        let restore = &self.plan.restore;
        let survivor = restore.source.as_ref().and_then(|source| source.survivor.as_ref());
        let line = match (restore.command, &restore.undo_file) {
            (Verb::Restore, Some(file)) => {
                let wiping = self.restorer.wipe_image.map(|image| format!(" --wipe-image {}", quoted(image)));
                let arguments = format!(
                    "{} --delete-data{}",
                    quoted(&file.to_string_lossy()),
                    wiping.unwrap_or_default()
                );
                format!("To undo it: {}", self.at.etcd.name.command("restore", &arguments))
            }
            (Verb::Recover, Some(file)) => format!(
                "It went on from {}, whose data is also in {}.",
                survivor.map_or("the survivor", String::as_str),
                shown(file)
            ),
            (Verb::Recover, None) => {
                // With --no-backup, the file only carried the data over. This run has saved it, or checked it.
                self.plan.snapshot.iter().for_each(|carrier| _ = std::fs::remove_file(&carrier.path));
                return;
            }
            (Verb::Restore, None) => return,
        };
        self.afterwards.insert(0, line);
    }
}
