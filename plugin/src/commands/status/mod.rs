//! `status`: an observation, the background that only findings need, and their diagnosis as text or JSON.

mod background;
mod render;
#[cfg(test)]
mod tests;
mod watch;

use std::process::ExitCode;

use self::render::text;
use crate::connect::endpoint_flags::EndpointFlags;
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::diagnosis::{Background, Report, State};
use crate::terminal::error::Result;
use crate::terminal::output::{self};

const AFTER_HELP: &str = "\
Examples:
  kubectl etcd status -n db
  kubectl etcd status control-plane --watch
  kubectl etcd status --endpoints https://10.0.0.1:2379 --cacert ca.crt --cert tls.crt --key tls.key

Exit codes:
  0  healthy                            4  a member is unhealthy or alarmed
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
    #[command(flatten)]
    endpoints: EndpointFlags,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let etcd = Etcd::open(context, args.target.as_deref(), &args.endpoints).await?;
    if args.watch {
        return watch::run(&etcd, context.format).await.map(|()| ExitCode::SUCCESS);
    }
    let report = gather(&etcd).await?;
    output::show(context.format, &report, || text(&report, context.format))?;
    Ok(report.summary.condition.exit_code().into())
}

async fn gather(etcd: &Etcd) -> Result<Report> {
    let (seen, connections) = etcd.observe().await?;
    let background = match etcd.in_kubernetes() {
        Some(place) => background::read(place, &seen, &connections).await,
        None => Background::default(),
    };
    Ok(Report::of(&State { name: etcd.name.clone(), seen, background }))
}
