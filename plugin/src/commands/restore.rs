//! `kubectl etcd restore`

use crate::connect::etcd::Etcd;
use crate::connect::file::TargetAndFile;
use crate::connect::kubeconfig::Context;
use crate::jobs::ChangeFlags;
use crate::jobs::restore::{self, BackupFlags, Wanted};
use crate::snapshot::Snapshot;
use crate::terminal::error::Result;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd restore sts/etcd backup.db -n db --delete-data --dry-run
  kubectl etcd restore sts/etcd backup.db.gz -n db --delete-data --backup before.db";

/// Put a snapshot in the place of a StatefulSet's data
///
/// Checks the file and tries it out, stops every member, saves their data for undo, restores the file on every volume
/// and starts them. The file may be gzipped, or a db file from a data directory. Elsewhere, it prints the steps.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "kubectl etcd restore [OPTIONS] <TARGET> <FILE>")]
pub(crate) struct Args {
    #[command(flatten)]
    backup: BackupFlags,
    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    words: TargetAndFile,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let (target, file) = args.words.split(context)?;
    let etcd = Etcd::open(context, target, &args.words.endpoints).await?;
    restore::run(context, &etcd, Wanted::File(Snapshot::open(file)?), &args.backup, &args.change).await
}
