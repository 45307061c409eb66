//! `status`: an observation, the background that only findings need, and their diagnosis as text or JSON.

mod render;
#[cfg(test)]
mod tests;
mod watch;

use std::process::ExitCode;

use self::render::text;
use crate::connect::endpoint_flags::EndpointFlags;
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::diagnosis::{Report, Severity};
use crate::inspect;
use crate::terminal::error::Result;
use crate::terminal::output;

const AFTER_HELP: &str = "\
Examples:
  kubectl etcd status -n db
  kubectl etcd status -n db --verify --fail-on warning
  kubectl etcd status control-plane --watch
  kubectl etcd status --endpoints https://10.0.0.1:2379 --cacert ca.crt --cert tls.crt --key tls.key

Exit codes:
  0  healthy                            4  a member is unhealthy, alarmed, full or differs; or --fail-on
  1  error, or no member can be read    5  no member serves a read";

/// Show whether there is quorum, each member, and what to fix
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// The etcd [default: the namespace's only one]
    target: Option<String>,
    /// Keep looking until interrupted
    #[arg(short, long)]
    watch: bool,
    /// Also compare the members' hashes. Each reads its whole database for that
    #[arg(long, conflicts_with = "watch")]
    verify: bool,
    /// Exit 4 on a finding that is at least this bad: advice, warning or critical
    #[arg(long, value_name = "SEVERITY", conflicts_with = "watch", hide_possible_values = true)]
    fail_on: Option<Severity>,
    #[command(flatten)]
    endpoints: EndpointFlags,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let etcd = Etcd::open(context, args.target.as_deref(), &args.endpoints).await?;
    if args.watch {
        return watch::run(&etcd, context.format).await.map(|()| ExitCode::SUCCESS);
    }
    let report = Report::of(&inspect::state(&etcd, args.verify).await?);
    output::show(context.format, &report, || text(&report, context.format, output::columns()))?;
    Ok(report.exit_code(args.fail_on).into())
}
