//! `restore` and `recover`: stop every member, save what there is, put one snapshot on every volume, and start them.
//!
//! `recover` is a restore of the file that it has just saved. That gives it a new cluster ID, which shuts stale
//! members out, and a higher revision, neither of which `--force-new-cluster` would.

mod by_hand;
mod notes;
mod plan;
mod run;
mod save;

use std::path::PathBuf;

use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::hosts::Topology;
use etcd_guard_shared::hosts::restore::{RESTORE, Restore, Stage};
use etcd_guard_shared::ledger::Journal;
use jiff::Timestamp;

use self::plan::Plan;
use self::run::Run;
use super::consent::ChangeFlags;
use super::lock::{self, Lock};
use super::report::Report;
use super::{checks, until_done};
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::connect::name::Name;
use crate::drivers::{Observed, Restorer};
use crate::snapshot::{Draft, Snapshot};
use crate::terminal::error::{Error, Result};
use crate::terminal::output::printable_lines;
use crate::terminal::progress::Progress;

#[derive(clap::Args, Default)]
pub(crate) struct BackupFlags {
    /// Where to save the present data first [default: a new, timestamped file in the working directory]
    #[arg(long, id = "backup", value_name = "FILE")]
    backup: Option<PathBuf>,
    /// Keep no copy of the present data
    #[arg(long, conflicts_with = "backup")]
    no_backup: bool,
}

pub(crate) enum Wanted<'a> {
    File(Snapshot),
    /// The one that the user has named, or else the most advanced.
    Survivor(Option<&'a str>),
    /// `repair`: turn an interrupted one back if no volume has been touched, and otherwise finish it.
    Settled,
}

pub(crate) fn unfinished(name: &Name, topology: &Topology) -> Result<Option<Restore>> {
    topology.restore().map_err(|why| {
        name.refusal(why).and(format!(
            "Upgrade the plugin. If no command of it wrote that, remove {RESTORE} from the StatefulSet."
        ))
    })
}

pub(super) fn check_none_is_unfinished(name: &Name, topology: &Topology) -> Result<()> {
    unfinished(name, topology)?.map_or(Ok(()), |restore| {
        Err(name
            .refusal(format!("has an unfinished {}.", restore.command))
            .and(format!("Run that again, or: {}", name.command("repair", "--delete-data"))))
    })
}

pub(crate) async fn run(
    context: &Context,
    etcd: &Etcd,
    wanted: Wanted<'_>,
    backup: &BackupFlags,
    flags: &ChangeFlags,
) -> Result<()> {
    let consent = &flags.consent;
    let abandoned = lock::wait_until_free(etcd, consent).await?;
    let transaction = etcd.look(&Scope::default()).await?;
    let earlier = unfinished(&etcd.name, &transaction.seen().topology)?;
    let (at, seen) = (Observed::new(etcd, &transaction), transaction.seen());
    by_hand::check_it_is_ours(etcd, seen, &wanted)?;
    checks::knows_journal(at)?;

    let progress = Progress::new();
    let restorer = Restorer::new(at, etcd, &progress, flags.wipe_image.as_deref())?;
    let plan = Plan::of(&restorer, at, earlier, wanted, backup, Timestamp::now())?;
    if plan.replaces_volumes() {
        plan.snapshot.iter().try_for_each(|snapshot| checks::can_open(at, snapshot))?;
        restorer.check(at, &plan.restore, plan.undo_file.is_some()).await?;
    }
    let credentials = transaction.connections().credentials().await.unwrap_or_default();
    let mut report = Report {
        name: etcd.name.clone(),
        format: context.format,
        dry_run: consent.is_dry_run(),
        steps: plan.steps(flags.wipe_image.is_some()),
        notes: notes::of(&etcd.name, seen, &plan, &credentials)
            .iter()
            .map(|note| printable_lines(note))
            .collect(),
        afterwards: Vec::new(),
    };
    progress.suspend(|| report.show_plan());
    if plan.replaces_volumes() && !flags.delete_data {
        return Err(etcd
            .name
            .refusal("would have the data on every volume replaced.")
            .and("To allow that, add --delete-data."));
    }
    if consent.asks_server() {
        checks::has_permissions(at, &[]).await?;
        restorer.check_permissions(at, &plan.restore).await?;
    }
    if consent.is_dry_run() {
        progress.finish(true);
        return report.show_result(&seen.cluster);
    }
    if let Some(path) = &plan.undo_file {
        let sizes = seen.members.iter().filter_map(|member| Some(member.status.as_ref()?.db_size));
        Draft::create(path, false)?.try_room(sizes.max().unwrap_or_default())?;
    }
    progress.suspend(|| consent.ask())?;

    let journal = Journal { command: plan.restore.command.to_string(), ..Journal::default() };
    let lock = Lock::acquire(etcd, seen, abandoned, journal).await?;
    let mut run = Run {
        at,
        restorer: &restorer,
        progress: &progress,
        lock: &lock,
        plan,
        afterwards: Vec::new(),
        has_ended: false,
    };
    let outcome = until_done(&lock, consent, run.pursue()).await;
    let stopped_at = progress.finish(outcome.is_ok()).filter(|_| !run.has_ended);
    let Run { plan, afterwards, has_ended, .. } = run;
    // The StatefulSet has the note of what is unfinished.
    lock.release_for_good(outcome.as_ref().ok()).await;
    report.afterwards = afterwards;
    let state = match (has_ended, plan.restore.stage) {
        (true, _) => "No data was changed.",
        (false, Stage::Preparing) => "No data was changed. To go on, run the same command again.",
        (false, Stage::Saving) => {
            "The members are stopped, with their data as it was. To go on, run the same command again. To start them instead, run repair."
        }
        (false, Stage::Restoring) => "The members are stopped. To go on, run the same command again.",
        (false, Stage::Starting) => "The members are starting. To go on, run the same command again.",
    };
    let explain = |error| {
        stopped_at
            .into_iter()
            .fold(error, |error: Error, step| error.and(format!("Stopped at: {step}")))
            .and(state)
    };
    report.show_result(&outcome.map_err(explain)?.cluster)
}
