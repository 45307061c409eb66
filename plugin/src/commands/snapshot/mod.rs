//! `kubectl etcd snapshot`

mod save;

use std::path::PathBuf;

use etcd_guard_shared::etcd::AlarmKind;
use etcd_guard_shared::printable;
use serde::Serialize;

use crate::connect::kubeconfig::Context;
use crate::snapshot::Snapshot;
use crate::terminal::error::Result;
use crate::terminal::output::{self, GOOD};
use crate::terminal::words::bytes;

/// Save a snapshot, or check one
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    Save(save::Args),
    /// Check a snapshot file, with no cluster
    ///
    /// Exits 1 if it is damaged or cut off. It may be gzipped, or a db file from a data directory, which has no checksum.
    #[command(after_help = "Examples:\n  kubectl etcd snapshot verify backup.db")]
    Verify {
        /// The snapshot
        file: PathBuf,
    },
}

/// What `-o json` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    file: String,
    size: u64,
    revision: u64,
    sha256: Option<String>,
    auth_enabled: bool,
    alarms: Vec<&'static str>,
}

pub(crate) async fn run(context: &Context, command: Command) -> Result<()> {
    match command {
        Command::Save(args) => save::run(context, args).await,
        Command::Verify { file } => {
            let snapshot = Snapshot::open(&file)?;
            let verdict = if snapshot.has_checksum {
                "is whole"
            } else {
                "is a database of the right length, with no checksum to show damage"
            };
            show(context, &snapshot, verdict)
        }
    }
}

fn show(context: &Context, snapshot: &Snapshot, verdict: &str) -> Result<()> {
    let contents = &snapshot.contents;
    let summary = Summary {
        file: printable(&snapshot.path.to_string_lossy()),
        size: snapshot.size,
        revision: contents.revision,
        sha256: snapshot.has_checksum.then(|| snapshot.checksum()),
        auth_enabled: contents.users.is_some(),
        alarms: contents
            .alarms
            .iter()
            .map(|alarm| if *alarm == AlarmKind::NoSpace { "NOSPACE" } else { "CORRUPT" })
            .collect(),
    };
    output::show(context.format, &summary, || {
        let alarms: String = summary.alarms.iter().map(|alarm| format!(", with a {alarm} alarm")).collect();
        let auth = if summary.auth_enabled { ", with authentication on" } else { "" };
        format!(
            "{GOOD}{} {verdict}:{GOOD:#} {} at revision {}{auth}{alarms}.",
            summary.file,
            bytes(summary.size),
            summary.revision
        )
    })
}
