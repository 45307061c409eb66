//! A `restore` or `recover` that has not ended.

use etcd_guard_shared::hosts::restore::Stage;
use etcd_guard_shared::printable;

use super::finding::{Code, Finding, Severity};
use crate::diagnosis::State;
use crate::drivers::wiping_flags;

pub(super) fn finding(state: &State) -> Option<Finding> {
    let restore = state.seen.topology.restore().ok()??;
    let file = restore.source.as_ref().map(|source| printable(&source.file.to_string_lossy()));
    let (progress, way, flags) = match (restore.stage, file) {
        (Stage::Restoring, Some(file)) => (
            format!("The members are stopped, and their volumes are being restored from {file}."),
            "To finish it, where that file is:",
            wiping_flags(&state.seen),
        ),
        (Stage::Starting, _) => ("The members are being started.".to_owned(), "To finish it:", ""),
        (Stage::Preparing, _) => ("Nothing is stopped yet.".to_owned(), "To turn back:", ""),
        _ => ("The members are stopped, with their data as it was.".to_owned(), "To turn back:", ""),
    };
    let severity = if restore.needs_it_stopped() { Severity::Critical } else { Severity::Warning };
    let finding = Finding::new(
        severity,
        Code::UnfinishedCommand,
        format!("A {} has not ended. {progress}", restore.command),
    );
    let finding = match &state.background.lock_holder {
        Some(holder) => finding.and(format!("It was begun by {holder}, which may still be running.")),
        None => finding,
    };
    Some(finding.and(format!("Run the same command again. {way}")).run([state.name.command("repair", flags)]))
}
