//! `kubectl etcd defrag`

use crate::connect::endpoint_flags::EndpointFlags;
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::jobs::{Consent, defrag};
use crate::terminal::error::Result;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd defrag -n db --dry-run
  kubectl etcd defrag sts/etcd -n db --compact
  kubectl etcd defrag control-plane --yes";

/// Give back the free space in each database, and end a NOSPACE alarm
///
/// One member at a time, and only while the others have quorum. The leader goes last, after handing over. A member
/// that would gain less than a tenth of its size, or less than 1 MiB, is skipped. After a compaction that drops something, or close to the quota under an
/// alarm, none is: etcd does not know yet what it would gain.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// sts/NAME, cluster/NAME, control-plane or a bare name [default: the namespace's only etcd]
    target: Option<String>,
    /// First drop every old revision. Clients that watch from one must list again
    #[arg(long)]
    compact: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    endpoints: EndpointFlags,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let etcd = Etcd::open(context, args.target.as_deref(), &args.endpoints).await?;
    defrag::run(context, &etcd, args.compact, &args.consent).await
}
