//! `kubectl etcd allow`

use std::time::Duration;

use etcd_guard_shared::api;
use etcd_guard_shared::hosts::{ALLOW_UNTIL, Scope, Site};
use jiff::{Timestamp, Unit};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, Resource};
use serde::Serialize;
use serde_json::json;

use crate::cli::duration;
use crate::context::Context;
use crate::endpoint_flags::EndpointFlags;
use crate::error::{Error, Result};
use crate::etcd::{Etcd, InKubernetes};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd allow sts/etcd -n db && helm uninstall etcd -n db
  kubectl etcd allow sts/etcd -n db --for 0";

/// Have the webhook admit every change to one etcd, for a while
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

    let site = etcd.survey(&Scope::default()).await?;
    if let Some(place) = etcd.in_kubernetes() {
        annotate(place, &site, allow_until).await?;
    }
    output::show(context.format, &Override { allow_until }, || match allow_until {
        Some(end) => format!(
            "etcd {} is not guarded until {end}.\nTo end that sooner: {}",
            etcd.title(),
            etcd.command("allow", "--for 0")
        ),
        None => format!("etcd {} is guarded again.", etcd.title()),
    })
}

/// An object that carries the annotation, however old, is not protected while the webhook is down.
pub(super) async fn clear_expired(place: &InKubernetes, site: &Site) -> Result<()> {
    match &site.standing.allowance {
        Some(allowance) if allowance.in_force().is_none() => annotate(place, site, None).await,
        _ => Ok(()),
    }
}

async fn annotate(place: &InKubernetes, site: &Site, end: Option<Timestamp>) -> Result<()> {
    // Pods that have lost their StatefulSet carry the override themselves.
    let pods = site.hosts.iter().filter_map(|host| Some(host.pod.as_ref()?.pod.object_ref(&())));
    let carriers = match &site.subject {
        Some(subject) => vec![subject.clone()],
        None if site.statefulset().is_some() => pods.collect(),
        None => return Err(Error::Failed("you may not get namespace kube-system, which carries the override.\nAsk for a Role that allows it.".to_owned())),
    };
    let patch = Patch::Merge(json!({"metadata": {"annotations": {ALLOW_UNTIL: end}}}));
    for carrier in carriers {
        api::patch(&api_of(&place.kube, &carrier), carrier.name.as_deref().unwrap_or_default(), &patch)
            .await?;
    }
    Ok(())
}

fn api_of(kube: &kube::Client, object: &ObjectReference) -> Api<DynamicObject> {
    let api_version = object.api_version.as_deref().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
        group,
        version,
        object.kind.as_deref().unwrap_or_default(),
    ));
    match &object.namespace {
        Some(namespace) => Api::namespaced_with(kube.clone(), namespace, &resource),
        None => Api::all_with(kube.clone(), &resource),
    }
}
