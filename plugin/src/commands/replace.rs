//! `kubectl etcd replace`

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::quorum::{ManagedBy, Policy, Refusal, Task};

use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::connect::member::{self, TargetAndMember};
use crate::connect::name::Name;
use crate::jobs::{ChangeFlags, Job, Operation};
use crate::terminal::error::{Error, Result};
use crate::terminal::output::quoted;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd replace sts/etcd etcd-1 -n db --delete-data
  kubectl etcd replace cluster/workload workload-control-plane-x7k2p";

/// Swap one member for a new one, with a new ID and no data
///
/// In a StatefulSet: remove the member, wipe its volume and join again, with no other member restarted. On Machines:
/// delete the Machine, and wait for the one that its controller makes.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "kubectl etcd replace [OPTIONS] <TARGET> <MEMBER>")]
pub(crate) struct Args {
    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    words: TargetAndMember,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let (target, member) = args.words.with_member(context)?;
    let etcd = Etcd::open(context, target, &args.words.endpoints).await?;
    // This needs no answer from etcd, so it is said even where we could get none.
    let policy = etcd.topology().await?.policy;
    policy.may_replace().map_err(|refusal| refused(&etcd.name, &policy, &refusal, member))?;
    let operation = Operation::new(context, &etcd, &args.change, format!("replace {}", quoted(member)));
    operation.resume_or(|seen| job(&etcd.name, seen, member)).await
}

fn job(etcd: &Name, seen: &Observation, typed: &str) -> Result<Job> {
    let policy = &seen.topology.policy;
    let selected = member::select(seen, typed)?;
    let mut goal =
        policy.replace(&seen.cluster, selected).map_err(|refusal| refused(etcd, policy, &refusal, typed))?;
    // The journal may be lost. A learner that is being joined is the new member.
    let is_being_joined = member::host_of(seen, &selected)
        .zip(selected.seat)
        .is_some_and(|(host, (seat, _))| host.seeding.is_under_way() || (seat.invited && seat.young));
    if let Some(learner) = selected.member.filter(|member| !member.votes() && is_being_joined) {
        goal.tasks.retain(|task| *task != Task::Remove(learner.id));
    }
    Ok(Job::new(goal))
}

fn refused(etcd: &Name, policy: &Policy, refusal: &Refusal, typed: &str) -> Error {
    if let Refusal::OwnerUnreadable(why) = refusal {
        return Error::Failed(why.clone());
    }
    let remove = etcd.command("remove", &quoted(typed));
    etcd.refusal(refusal).and(match policy.members {
        ManagedBy::Product { replace } => replace.to_owned(),
        ManagedBy::Admin { rejoin } => format!("1. {remove}\n2. {rejoin}"),
        ManagedBy::Unknown => "Replace the member in that controller's own way.".to_owned(),
        ManagedBy::Us | ManagedBy::Owner => format!("To remove it: {remove}"),
    })
}
