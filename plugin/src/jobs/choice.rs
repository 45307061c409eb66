//! Settling a contested history: the user names the side to keep, and the ledger notes that the others are given up.

use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::transaction::Commit;

use super::consent::ChangeFlags;
use super::event;
use crate::connect::etcd::Etcd;
use crate::connect::member;
use crate::terminal::error::{Error, Result};
use crate::terminal::output::{self, STRONG};
use crate::terminal::words::series;

/// Erases nothing itself. From then on, the other sides count as members that have lost their data.
pub(crate) async fn keep(etcd: &Etcd, typed: &str, flags: &ChangeFlags) -> Result<()> {
    if etcd.in_kubernetes().is_none() {
        return Err(Error::Usage("--keep notes the choice in Kubernetes, so it needs a TARGET.".to_owned()));
    }
    let mut transaction = etcd.begin(&Scope::default()).await?;
    let seen = transaction.seen();
    // An interrupted run has noted the choice already.
    if seen.history.contest.is_none() {
        output::note(format_args!(
            "etcd {} has one history, so there is no side to choose.",
            etcd.name.title()
        ));
        return Ok(());
    }
    let selected = member::select(seen, typed)?;
    let choice = seen.choose(selected.seat.map_or(typed, |(seat, _)| &seat.name)).ok_or_else(|| {
        let refusal =
            etcd.name.refusal(format!("cannot go on from {typed}: its side has no quorum of its own."));
        refusal.and(format!(
            "To go on from it alone: {}",
            etcd.name.command("recover", &format!("--from {} --delete-data", output::quoted(typed)))
        ))
    })?;
    let [kept, discarded] =
        [&choice.kept, &choice.discarded].map(|seats| series(seats.iter().map(String::as_str)));
    output::note(format_args!("{STRONG}Keep the data of {kept}, and give up that of {discarded}.{STRONG:#}"));
    if !flags.delete_data {
        return Err(etcd
            .name
            .refusal(format!("would lose the data of {discarded}."))
            .and("To allow that, add --delete-data."));
    }
    if flags.consent.is_dry_run() {
        return Ok(());
    }
    flags.consent.ask()?;
    event::record(etcd, &seen.topology, &format!("repair --keep {}", output::quoted(typed))).await;
    transaction.keep(&choice);
    match transaction.commit(|_| true).await? {
        Commit::Stored => Ok(()),
        Commit::Conflict => Err(etcd.name.refusal("has changed meanwhile, so nothing was noted. Try again.")),
    }
}
