//! `status`: an observation becomes [`facts`], those become a [`report`] with its [`findings`], and that is printed.

mod alarm;
mod background;
mod facts;
mod findings;
mod render;
mod report;
#[cfg(test)]
mod tests;
mod watch;
mod words;

use std::process::ExitCode;

use self::background::Background;
use self::facts::Facts;
use self::render::Text;
use self::report::Report;
pub(super) use self::report::{Condition, Summary};
use crate::context::Context;
use crate::endpoint_flags::EndpointFlags;
use crate::error::Result;
use crate::etcd::Etcd;
use crate::output::{self, Format};

const AFTER_HELP: &str = "\
Examples:
  kubectl etcd status -n db
  kubectl etcd status control-plane --watch
  kubectl etcd status --endpoints https://10.0.0.1:2379 --cacert ca.crt --cert tls.crt --key tls.key

Exit codes:
  0  healthy                            4  a member is unhealthy or alarmed
  1  error, or no member can be read    5  no member serves a read";

/// Show whether there is quorum, each member, and what to mend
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
    let seen = etcd.glance().await?;
    let background = match etcd.in_kubernetes() {
        Some(place) => Background::read(&place.kube, &seen).await,
        None => Background { endpoint_flags: etcd.endpoint_flags().to_owned(), ..Background::default() },
    };
    // A list of endpoints would bury the answer, unless it is they that fail.
    let title = if seen.blind.is_some() { etcd.title() } else { seen.site.title() };
    Ok(Report::of(title, Facts::new(&seen, background)))
}

fn text(report: &Report, format: Option<Format>) -> String {
    Text { report, wide: format == Some(Format::Wide) }.to_string().trim_end().to_owned()
}
