//! `kubectl etcd allow`

use std::time::Duration;

use jiff::{Timestamp, Unit};
use serde::Serialize;

use crate::connect::endpoint_flags::EndpointFlags;
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::jobs::{event, overrides};
use crate::terminal::duration;
use crate::terminal::error::{Error, Result};
use crate::terminal::output;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd allow sts/etcd -n db && kubectl delete sts/etcd -n db
  kubectl etcd allow sts/etcd -n db --for 0";

/// Have the webhook admit changes to one etcd unjudged, for a while
///
/// The plugin itself never breaks quorum, with or without this.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// sts/NAME, cluster/NAME, control-plane or a bare name
    target: String,
    /// For how long. 0 ends an override
    #[arg(long = "for", value_name = "DURATION", value_parser = length, default_value = "10m")]
    length: Duration,
}

/// A bare number would be seconds, where most who type one mean minutes.
fn length(text: &str) -> std::result::Result<Duration, String> {
    match text.trim().parse::<u64>() {
        Ok(number @ 1..) => Err(format!("give it a unit, as in {number}m")),
        _ => duration(text),
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Override {
    allow_until: Option<Timestamp>,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let etcd = Etcd::open(context, Some(&args.target), &EndpointFlags::default()).await?;
    let end = Timestamp::now().checked_add(args.length).and_then(|end| end.round(Unit::Second));
    let end = end.map_err(|error| Error::Usage(format!("--for: {error}")))?;
    let allow_until = (!args.length.is_zero()).then_some(end);

    if let Some(place) = etcd.in_kubernetes() {
        let topology = etcd.topology().await?;
        overrides::set(&place.kube, &topology, allow_until).await?;
        event::record(&etcd, &topology, &format!("allow --for {}", humantime::format_duration(args.length)))
            .await;
    }
    output::show(context.format, &Override { allow_until }, || match allow_until {
        Some(end) => format!(
            "etcd {} is not guarded until {end}.\nTo end that sooner: {}",
            etcd.name.title(),
            etcd.name.command("allow", "--for 0")
        ),
        None => format!("etcd {} is guarded again.", etcd.name.title()),
    })
}
