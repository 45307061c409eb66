//! `kubectl etcd add`

use etcd_guard_shared::assess::{MemberDetail, Observation};
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::names::is_name;
use etcd_guard_shared::quorum::{Goal, Refusal, Task};
use etcd_guard_shared::spec::Url;

use crate::connect::endpoint_flags::EndpointFlags;
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::drivers::{Failed, Observed, StepError};
use crate::jobs::{ChangeFlags, Consent, Job, Operation, refused};
use crate::terminal::error::{Error, Result};
use crate::terminal::output::{self, quoted};

const EXAMPLES: &str = "\
Examples:
  kubectl etcd add etcd4 --peer-url https://etcd4.example:2380 --endpoints https://etcd1.example:2379";

/// etcd adds no member until its voters have been connected for 5 s.
const ATTEMPTS: u32 = 12;

/// Add a member that you start yourself, with --endpoints
///
/// Adds it as a learner, prints the settings to start it with, waits until it has caught up, and promotes it. It has
/// no vote until then, so a wrong URL costs no quorum. The same command carries on after an interruption.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The new member's name
    name: String,
    /// Where its peers will reach it
    #[arg(long, value_name = "URL")]
    peer_url: Url,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    endpoints: EndpointFlags,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    if !args.endpoints.are_given(context) {
        return Err(Error::Usage("add needs --endpoints. In Kubernetes, use scale.".to_owned()));
    }
    if !is_name(&args.name.to_lowercase().replace('_', "-")) {
        return Err(Error::Usage(
            "NAME may have only letters, digits, dots, dashes and underscores.".to_owned(),
        ));
    }
    let etcd = Etcd::open(context, None, &args.endpoints).await?;
    let mut seen = etcd.begin(&Scope::default()).await?.into_seen();
    if listed(&seen, &args).is_none() {
        check(&etcd, &seen, &args)?;
        output::note(format_args!(
            "Add {} at {} to etcd {} as a learner, and promote it once it has caught up.",
            args.name,
            args.peer_url,
            etcd.name.title()
        ));
        if args.consent.is_dry_run() {
            output::note("Dry run: nothing was changed.");
            return Ok(());
        }
        args.consent.ask()?;
        seen = add_learner(&etcd, &args).await?;
    }
    let member = listed(&seen, &args).map(|member| &member.listed);
    if member.is_some_and(|member| member.name.is_empty()) {
        output::note(format_args!("Start {} on an empty data directory, with:", args.name));
        let settings = settings(&seen, &args);
        if output::is_structured(context.format) { output::note(settings) } else { output::say(settings) }
    }
    let goal = Goal { tasks: member.map(|member| Task::Promote(member.id)).into_iter().collect() };
    let flags = ChangeFlags { consent: args.consent.given(), delete_data: false, wipe_image: None };
    Operation::new(context, &etcd, &flags, format!("add {}", args.name))
        .run(|_| Ok(Job::new(goal.clone())))
        .await
}

fn listed<'a>(seen: &'a Observation, args: &Args) -> Option<&'a MemberDetail> {
    seen.members.iter().find(|member| member.listed.peers().any(|url| url == args.peer_url))
}

fn check(etcd: &Etcd, seen: &Observation, args: &Args) -> Result<()> {
    if seen.members.iter().any(|member| member.listed.name == args.name) {
        let refusal = etcd.name.refusal(format!("has a member named {} already.", args.name));
        return Err(refusal.and(format!(
            "Choose another name or, to replace it, first: {}",
            etcd.name.command("remove", &args.name)
        )));
    }
    let room = if seen.history.contest.is_some() {
        Err(Refusal::Contested)
    } else {
        seen.cluster.check_room_for_a_learner()
    };
    room.map_err(|refusal| refused(&etcd.name, seen, &refusal))
}

/// An error does not mean that it did not happen, so the member list has the last word.
async fn add_learner(etcd: &Etcd, args: &Args) -> Result<Observation> {
    let mut last = Error::Failed("etcd does not list the new learner.".to_owned());
    for _ in 0..ATTEMPTS {
        let transaction = etcd.begin(&Scope::default()).await?;
        if listed(transaction.seen(), args).is_some() {
            return Ok(transaction.into_seen());
        }
        let at = Observed::new(etcd, &transaction);
        let added = async { at.leader()?.add_learner(&[args.peer_url.to_string()]).await };
        match added.await.map_err(|failure| Failed::from(failure).error) {
            Ok(()) => {}
            Err(StepError::Fatal(error)) => return Err(error),
            Err(StepError::Transient(error)) => {
                last = error;
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            }
        }
    }
    Err(last.and("Run the same command again."))
}

/// As lines for a shell or a systemd EnvironmentFile.
fn settings(seen: &Observation, args: &Args) -> String {
    let entries = seen.members.iter().flat_map(|member| {
        let listed = &member.listed;
        let name = if listed.name.is_empty() { &args.name } else { &listed.name };
        listed.peer_urls.iter().map(move |url| format!("{name}={url}"))
    });
    let settings = [
        ("ETCD_NAME", args.name.clone()),
        ("ETCD_INITIAL_ADVERTISE_PEER_URLS", args.peer_url.to_string()),
        ("ETCD_INITIAL_CLUSTER", entries.collect::<Vec<_>>().join(",")),
        ("ETCD_INITIAL_CLUSTER_STATE", "existing".to_owned()),
    ];
    settings.map(|(name, value)| format!("{name}={}", quoted(&value))).join("\n")
}
