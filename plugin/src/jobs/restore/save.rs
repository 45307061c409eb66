//! Saving what the stopped members hold, before any volume is touched.

use std::path::Path;

use etcd_guard_shared::etcd::scratch::Gauges;
use etcd_guard_shared::etcd::{Client, Failure};
use etcd_guard_shared::hosts::restore::Verb;

use super::plan::{free_name, shown};
use super::run::Run;
use crate::drivers::{Copy, Unread};
use crate::snapshot::{Draft, Snapshot};
use crate::terminal::error::{Error, Result};

impl Run<'_> {
    /// The file, and the Pod whose volume it is of. `None` if there was nothing to save.
    pub(super) async fn save(&mut self, path: &Path) -> Result<Option<(Snapshot, Option<String>)>> {
        let restore = &self.plan.restore;
        if restore.was_serving
            && let Some(client) = self.restorer.serve_together(restore).await?
        {
            return Ok(Some((self.receive(&client, path).await?, None)));
        }
        let copies = self.restorer.read_each(restore).await?;
        copies.iter().for_each(|copy| self.progress.note(&format!("  {}: {}", copy.seat, describe(copy))));
        let readable: Vec<_> =
            copies.iter().filter_map(|copy| Some((&copy.seat, copy.found.as_ref().ok()?))).collect();
        let named = readable
            .iter()
            .filter(|(seat, _)| self.plan.survivor.as_ref().is_none_or(|named| named == *seat));
        let Some(&(seat, chosen)) = named.max_by_key(|(_, gauges)| (gauges.revision, gauges.applied)) else {
            return self.nothing_to_save(&copies).map(|()| None);
        };

        let mut saved = vec![chosen.revision];
        for (other, gauges) in
            readable.iter().filter(|(other, _)| *other != seat && self.plan.keeps_undo_file)
        {
            if restore.was_contested || !saved.contains(&gauges.revision) {
                let file = self.save_copy(other, gauges, &free_name(path, &format!("-{other}"))).await?;
                self.progress.note(&format!(
                    "  What {other} held, at revision {}, is in {}.",
                    gauges.revision,
                    shown(&file.path)
                ));
                saved.push(gauges.revision);
            }
        }
        let snapshot = self.save_copy(seat, chosen, path).await?;
        self.plan.restore.revision =
            readable.iter().map(|(_, gauges)| gauges.revision).fold(restore.revision, u64::max);
        Ok(Some((snapshot, Some(seat.clone()))))
    }

    async fn save_copy(&self, seat: &String, gauges: &Gauges, path: &Path) -> Result<Snapshot> {
        let snapshot = self
            .receive(&self.restorer.serve_copy(&self.plan.restore, seat, &gauges.version).await?, path)
            .await?;
        match snapshot.contents.revision {
            revision if revision < gauges.revision => Err(Error::Failed(format!(
                "the copy of {seat} ends at revision {revision}, and its log at {}.\nRun the same command again.",
                gauges.revision
            ))),
            _ => Ok(snapshot),
        }
    }

    async fn receive(&self, client: &Client, path: &Path) -> Result<Snapshot> {
        let stream = client.snapshot().await.unwrap_or(Err(Failure::Unreached));
        Draft::create(path, false)?
            .fill(stream.map_err(|failure| self.at.etcd.no_snapshot(&failure))?, self.progress)
            .await
    }

    fn nothing_to_save(&self, copies: &[Copy]) -> Result<()> {
        let name = &self.at.etcd.name;
        match (self.plan.restore.command, &self.plan.survivor) {
            (Verb::Restore, _) if copies.iter().all(|copy| matches!(copy.found, Err(Unread::Empty))) => {
                Ok(())
            }
            (Verb::Restore, _) => Err(name.refusal(
                "has no volume that can be read for an undo file.\nTo restore without one, add --no-backup.",
            )),
            (Verb::Recover, Some(survivor)) => Err(name
                .refusal(format!("has no data that can be read on {survivor}.\nName another with --from."))),
            (Verb::Recover, None) => Err(name.refusal("has no volume that can be read.").and(format!(
                "Go back to a snapshot: {}",
                name.command("restore", "FILE --delete-data --no-backup")
            ))),
        }
    }
}

fn describe(copy: &Copy) -> String {
    match &copy.found {
        Ok(gauges) => format!("revision {}", gauges.revision),
        Err(Unread::Empty) => "no data".to_owned(),
        Err(Unread::Failed(why)) => format!("cannot be read: {why}"),
    }
}
