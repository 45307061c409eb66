//! `kubectl etcd recover`

use crate::connect::endpoint_flags::EndpointFlags;
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::jobs::ChangeFlags;
use crate::jobs::restore::{self, BackupFlags, Wanted};
use crate::terminal::error::Result;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd recover sts/etcd -n db --delete-data --dry-run
  kubectl etcd recover sts/etcd -n db --delete-data --from etcd-2";

/// Go on from one survivor, once quorum is lost for good
///
/// Stops every member, reads each volume, saves the most advanced, and restores that on all of them. Writes that the
/// survivor did not know to be committed are lost. It refuses while restarts would bring quorum back.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// sts/NAME, cluster/NAME, control-plane or a bare name
    #[arg(required_unless_present = "endpoints")]
    target: Option<String>,
    /// The survivor. Required where the hosts hold different data [default: the most advanced]
    #[arg(long = "from", id = "member", value_name = "MEMBER")]
    from: Option<String>,
    #[command(flatten)]
    backup: BackupFlags,
    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    endpoints: EndpointFlags,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let etcd = Etcd::open(context, args.target.as_deref(), &args.endpoints).await?;
    restore::run(context, &etcd, Wanted::Survivor(args.from.as_deref()), &args.backup, &args.change).await
}
