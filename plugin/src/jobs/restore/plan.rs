//! What a `restore` or `recover` has left to do.

use std::path::{Path, PathBuf};

use etcd_guard_shared::assess::{NoRecovery, Observation};
use etcd_guard_shared::hosts::restore::{Restore, Source, Stage, Verb};
use etcd_guard_shared::printable;
use jiff::Timestamp;

use super::{BackupFlags, Wanted};
use crate::connect::member;
use crate::connect::name::Name;
use crate::drivers::{Observed, Restorer};
use crate::snapshot::{Snapshot, timestamped};
use crate::terminal::error::{Error, Result};
use crate::terminal::words::series;

/// More than etcd can write in a second.
const REVISIONS_A_SECOND: u64 = 100_000;
/// The start of 2026.
const CLOCK_START: i64 = 1_767_225_600;
const MARGIN: u64 = 1_000_000_000;

pub(super) struct Plan {
    pub restore: Restore,
    /// `recover` has none until it has saved one.
    pub snapshot: Option<Snapshot>,
    pub survivor: Option<String>,
    /// Where the present data is yet to be saved.
    pub undo_file: Option<PathBuf>,
    pub keeps_undo_file: bool,
    pub turns_back: bool,
    pub is_resumed: bool,
}

impl Plan {
    pub(super) fn of(
        restorer: &Restorer,
        at: Observed<'_>,
        earlier: Option<Restore>,
        wanted: Wanted,
        backup: &BackupFlags,
        now: Timestamp,
    ) -> Result<Self> {
        let (name, seen) = (&at.etcd.name, at.seen);
        let verb = if matches!(wanted, Wanted::File(_)) { Verb::Restore } else { Verb::Recover };
        let earlier = earlier.filter(|it| match (&wanted, it.stage) {
            (Wanted::Settled, _) | (_, Stage::Saving | Stage::Restoring) => true,
            (_, Stage::Preparing) => false,
            // Clients may be writing again, so anything else starts afresh.
            (Wanted::File(snapshot), Stage::Starting) => {
                it.source.as_ref().is_some_and(|source| source.checksum == snapshot.checksum())
            }
            (Wanted::Survivor(_), Stage::Starting) => it.command == Verb::Recover && it.source.is_some(),
        });
        let is_resumed = earlier.is_some();
        let mut restore = earlier.map_or_else(|| restorer.begin(at, verb), Ok)?;
        let has_saved = restore.stage > Stage::Saving;
        let mut plan = Self {
            snapshot: None,
            survivor: None,
            undo_file: None,
            keeps_undo_file: !backup.no_backup,
            turns_back: false,
            is_resumed,
            restore: Restore::default(),
        };
        match wanted {
            Wanted::Settled if !has_saved || restore.source.is_none() => plan.turns_back = true,
            Wanted::Survivor(_) if has_saved && restore.command != Verb::Recover => {
                return Err(name
                    .refusal("is half restored, so no survivor is left.")
                    .and("Run that restore again."));
            }
            Wanted::Settled | Wanted::Survivor(_) if has_saved => {
                plan.snapshot = restore
                    .source
                    .as_ref()
                    .filter(|_| restore.stage == Stage::Restoring)
                    .map(|source| reopen(name, source))
                    .transpose()?;
            }
            Wanted::Settled => {}
            Wanted::Survivor(typed) => {
                if !is_resumed || restore.command != Verb::Recover {
                    may_recover(name, seen, typed.is_some())?;
                }
                if restore.was_contested && typed.is_none() {
                    return Err(refused(name, seen, &NoRecovery::NeedsChoice));
                }
                plan.survivor = typed.map(|typed| survivor(name, seen, &restore, typed)).transpose()?;
                restore.command = Verb::Recover;
            }
            Wanted::File(snapshot) => {
                if has_saved
                    && restore.source.as_ref().is_none_or(|source| source.checksum != snapshot.checksum())
                {
                    (restore.source, restore.restored) =
                        (Some(source(&snapshot, restore.revision, None, now)), [].into());
                }
                (restore.command, plan.snapshot) = (Verb::Restore, Some(snapshot));
            }
        }
        if restorer.was_disturbed() && restore.stage == Stage::Restoring {
            restore.restored.clear();
        }
        if !has_saved && !plan.turns_back && (plan.keeps_undo_file || plan.snapshot.is_none()) {
            plan.undo_file = Some(undo_file(name, backup, is_resumed, now)?);
        }
        Ok(Self { restore, ..plan })
    }

    pub(super) fn replaces_volumes(&self) -> bool {
        !self.turns_back && self.restore.stage < Stage::Starting
    }

    pub(super) fn steps(&self, in_place: bool) -> Vec<String> {
        if self.turns_back {
            return vec![self.turning_back()];
        }
        let stage = self.restore.stage;
        let steps = [
            self.snapshot.as_ref().filter(|_| stage == Stage::Preparing).map(Self::trying),
            (stage < Stage::Starting).then(|| self.stopping()),
            self.undo_file.as_deref().map(|path| self.saving(path)),
            (stage < Stage::Starting).then(|| self.filling(in_place)),
            Some(self.starting()),
        ];
        steps.into_iter().flatten().collect()
    }

    pub(super) fn trying(snapshot: &Snapshot) -> String {
        format!("Try {} out in a Pod of ours, before anything stops", shown(&snapshot.path))
    }

    pub(super) fn stopping(&self) -> String {
        format!("Stop {}", self.seats())
    }

    pub(super) fn saving(&self, path: &Path) -> String {
        match (self.restore.command, &self.survivor) {
            (Verb::Restore, _) => format!("Save their data to {}", shown(path)),
            (Verb::Recover, Some(survivor)) => {
                format!("Read every volume, and save that of {survivor} to {}", shown(path))
            }
            (Verb::Recover, None) => {
                format!("Read every volume, and save the most advanced to {}", shown(path))
            }
        }
    }

    pub(super) fn filling(&self, in_place: bool) -> String {
        let what = self.snapshot.as_ref().map_or("that".to_owned(), |it| {
            format!("{} (revision {})", shown(&it.path), it.contents.revision)
        });
        format!(
            "{}, and restore {what} on each",
            if in_place { "Wipe their volumes" } else { "Replace their PVCs" }
        )
    }

    pub(super) fn starting(&self) -> String {
        format!("Start {}", self.seats())
    }

    pub(super) fn turning_back(&self) -> String {
        format!("Turn the {} back, and leave the data of {} as it was", self.restore.command, self.seats())
    }

    fn seats(&self) -> String {
        printable(&series(self.restore.peer_urls.keys().map(String::as_str)))
    }
}

pub(super) fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// `highest` is the highest revision known to have been seen.
pub(super) fn source(snapshot: &Snapshot, highest: u64, survivor: Option<String>, now: Timestamp) -> Source {
    let bump = new_revision(highest.max(snapshot.contents.revision), now) - snapshot.contents.last_written;
    let file = std::path::absolute(&snapshot.path).unwrap_or_else(|_| snapshot.path.clone());
    Source { file, checksum: snapshot.checksum(), token: token(now), bump, survivor }
}

/// With the old token, the IDs would repeat, and a stale member could win an election and undo the restore.
pub(super) fn token(now: Timestamp) -> String {
    format!("restore-{}", now.as_microsecond())
}

/// Clients may have seen more than is known here: from a lost majority, or from an earlier restore of the same file.
/// So it goes by a clock that outruns any etcd.
pub(super) fn new_revision(highest: u64, now: Timestamp) -> u64 {
    let by_clock = u64::try_from(now.as_second() - CLOCK_START).unwrap_or_default() * REVISIONS_A_SECOND;
    if highest < by_clock { by_clock } else { highest.saturating_add(MARGIN) }
}

fn reopen(name: &Name, source: &Source) -> Result<Snapshot> {
    let advice = format!(
        "Run this where that file is, or name it, or another: {}",
        name.command("restore", "FILE --delete-data")
    );
    let snapshot = Snapshot::open(&source.file).ok().filter(|it| it.checksum() == source.checksum);
    snapshot.ok_or_else(|| {
        name.refusal(format!("is half restored from {}, which is not here.", shown(&source.file))).and(advice)
    })
}

fn may_recover(name: &Name, seen: &Observation, is_named: bool) -> Result<()> {
    seen.may_recover(is_named).map_err(|why| refused(name, seen, &why))
}

pub(super) fn refused(name: &Name, seen: &Observation, why: &NoRecovery) -> Error {
    let status = name.command("status", "");
    name.refusal(why).and(match why {
        NoRecovery::HasQuorum if seen.cluster.members.iter().all(|member| member.is_dependable()) => {
            format!("To go back to a snapshot: {}", name.command("restore", "FILE"))
        }
        NoRecovery::HasQuorum => format!("To fix its members: {status}"),
        NoRecovery::CanReturn(_) => format!("Bring them back. For what keeps them: {status}"),
        NoRecovery::NeedsChoice => {
            format!("Name a member of that side with --from. To see the sides: {status}")
        }
        NoRecovery::NoCopy => {
            format!("Go back to a snapshot: {}", name.command("restore", "FILE --delete-data"))
        }
    })
}

fn survivor(name: &Name, seen: &Observation, restore: &Restore, typed: &str) -> Result<String> {
    let seat = match restore.peer_urls.contains_key(typed) {
        true => Some(typed.to_owned()),
        false => member::select(seen, typed)?.seat.map(|(seat, _)| seat.name.clone()),
    };
    seat.filter(|seat| restore.peer_urls.contains_key(seat)).ok_or_else(|| {
        name.refusal(format!("has no Pod for {typed} within its replicas.\nRaise them first."))
    })
}

/// Never one that exists. An interrupted run may have saved the one that was asked for.
fn undo_file(name: &Name, backup: &BackupFlags, is_resumed: bool, now: Timestamp) -> Result<PathBuf> {
    match &backup.backup {
        Some(path) if path.as_os_str() == "-" || path.is_dir() => {
            Err(Error::Usage("--backup takes the name of a new file.".to_owned()))
        }
        Some(path) if path.exists() && !is_resumed => Err(Error::Refused(format!(
            "{} exists, and an undo file is never overwritten.\nName another with --backup.",
            shown(path)
        ))),
        Some(path) => Ok(free_name(path, "")),
        None => Ok(free_name(&timestamped(&name.title(), now), "")),
    }
}

/// `undo.db` with `-etcd-1` is `undo-etcd-1.db` or, if that exists, `undo-etcd-1-2.db`.
pub(super) fn free_name(path: &Path, suffix: &str) -> PathBuf {
    let numbered = |number: u32| {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(if number == 1 { suffix.to_owned() } else { format!("{suffix}-{number}") });
        path.extension().into_iter().for_each(|extension| name.extend([".".as_ref(), extension]));
        path.with_file_name(name)
    };
    (1..1000).map(numbered).find(|path| !path.exists()).unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_restored_twice_starts_higher_the_second_time_though_nothing_is_remembered() {
        let at = |seconds: i64| Timestamp::from_second(CLOCK_START + seconds).unwrap();
        let first = new_revision(50, at(1000));
        assert!(new_revision(50, at(1060)) > first + 60 * 50_000);
        assert_eq!(new_revision(2 * first, at(1060)), 2 * first + MARGIN);
        assert_eq!(new_revision(50, at(-1)), 50 + MARGIN);
    }
}
