//! `kubectl etcd repair`

mod hosts;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::quorum::{Goal, Health, Member, MemberId, Refusal, Task};
use k8s_openapi::api::core::v1::Pod;

use crate::connect::endpoint_flags::EndpointFlags;
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::jobs::restore::{self, BackupFlags, Wanted};
use crate::jobs::{ChangeFlags, Job, Operation, choice, event, overrides, peer_service, refused};
use crate::terminal::duration;
use crate::terminal::error::Result;
use crate::terminal::output;

/// One failed probe removes nothing: a member must be down in this many, this far apart, and again at its turn.
const PROBES: usize = 3;
const BETWEEN_PROBES: Duration = Duration::from_millis(1500);

const EXAMPLES: &str = "\
Examples:
  kubectl etcd repair -n db --dry-run
  kubectl etcd repair sts/etcd -n db --delete-data
  kubectl etcd repair control-plane --grace 5m
  kubectl etcd repair control-plane --hosts cp1,cp2,10.0.0.4";

/// Fix what is certainly broken
///
/// Puts back a peer Service that is missing or wrong; finishes an interrupted command; removes members that are down and have no host or a dead control-plane Node;
/// promotes or removes stuck learners; replaces members that lost their data; deletes dead control-plane Nodes that
/// have no member; with --delete-data, deletes the PVCs that a shrink has left; and clears an expired override. A member that is healthy or only restarting is left alone.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// sts/NAME, cluster/NAME, control-plane or a bare name [default: the namespace's only etcd]
    target: Option<String>,
    /// How long a Node must be NotReady, or a member with no known host down, and how long a new host may take to join
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "2m")]
    grace: Duration,

    /// Where the hosts hold different data: keep this member's side, and rebuild the others from it
    #[arg(long = "keep", id = "member", value_name = "MEMBER")]
    keep: Option<String>,
    /// For control-plane: the hosts to keep, by name or address. The members and Nodes of all others are removed
    #[arg(long, value_name = "HOST,...", value_delimiter = ',', conflicts_with = "member")]
    hosts: Vec<String>,
    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    endpoints: EndpointFlags,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let etcd = Etcd::open_with_grace(context, args.target.as_deref(), &args.endpoints, args.grace).await?;
    if restore::unfinished(&etcd.name, &etcd.topology().await?)?.is_some() {
        return restore::run(context, &etcd, Wanted::Settled, &BackupFlags::default(), &args.change).await;
    }
    if !args.hosts.is_empty() {
        return hosts::run(context, &etcd, &args.hosts, &args.change).await;
    }
    if let Some((report, seen)) = peer_service::repair(context, &etcd, &args.change.consent).await? {
        // A dry run cannot know what will be left to do once the members find each other.
        let is_all = if seen.cluster.has_quorum() {
            is_sound(&seen) && seen.ledger.journal.is_none()
        } else {
            report.dry_run
        };
        if is_all {
            return report.show_result(&seen.cluster);
        }
    }
    let operation = Operation::new(context, &etcd, &args.change, "repair".to_owned());

    if let Some(member) = &args.keep {
        choice::keep(&etcd, member, &args.change).await?;
    }
    let mut first = look(&etcd).await?;
    if args.keep.is_some() && args.change.consent.is_dry_run() && first.history.contest.is_some() {
        output::note("Dry run: nothing was changed.");
        return Ok(());
    }
    let mut has_more = true;
    if unfinished(&first).is_some() {
        operation.run(|seen| Ok(unfinished(seen).unwrap_or_default())).await?;
        // What else is broken shows only once that is done.
        first = look(&etcd).await?;
        has_more = !args.change.consent.is_dry_run() && !is_sound(&first);
    }
    if has_more {
        let stayed_down = stayed_down(&etcd, &first, &args).await?;
        operation.run(|seen| job(&etcd, seen, &stayed_down, args.change.delete_data)).await?;
    }

    if let Some(place) = etcd.in_kubernetes().filter(|_| overrides::has_expired(&first.topology)) {
        clear_expired_override(&etcd, &place.kube, args.change.consent.is_dry_run()).await?;
    }
    Ok(())
}

async fn clear_expired_override(etcd: &Etcd, kube: &kube::Client, dry_run: bool) -> Result<()> {
    if dry_run {
        output::note("It would also clear an override that has expired.");
        return Ok(());
    }
    // Someone may have set a new one while the repair ran.
    let topology = etcd.topology().await?;
    if overrides::has_expired(&topology) {
        overrides::set(kube, &topology, None).await?;
        event::record(etcd, &topology, "repair").await;
        output::note("Cleared an override that had expired.");
    }
    Ok(())
}

async fn look(etcd: &Etcd) -> Result<Observation> {
    Ok(etcd.begin(&Scope::default()).await?.into_seen())
}

/// The rest of an interrupted command, unless it cannot go on. Then a fresh repair undoes it.
fn unfinished(seen: &Observation) -> Option<Job> {
    let (cluster, journal) =
        (&seen.cluster, seen.ledger.journal.as_ref().filter(|_| seen.cluster.has_quorum())?);
    let mut goal = journal.goal.clone();
    if journal.command == "repair" {
        // All else is better decided afresh.
        let has_learner =
            |seat: &str| seen.member_on(seat).and_then(|id| cluster.member(id)).is_some_and(|it| !it.votes());
        goal.tasks.retain(|task| matches!(task, Task::Join(seat) if has_learner(seat)));
    }
    // An owner's controller carries on without us, and someone may have asked it for another size since.
    if goal.tasks.iter().any(|task| matches!(task, Task::Follow { .. })) {
        goal.tasks.retain(|task| !matches!(task, Task::Follow { .. } | Task::Resize(_)));
    }
    let never_came_up =
        cluster.members.iter().filter(|member| !member.votes() && member.health == Health::Down).any(
            |learner| {
                let Some((seat, host)) = cluster.seat_of(learner.id).zip(seen.host_of(learner.id)) else {
                    return false;
                };
                let is_copying = |seed: &Pod| {
                    seed.status.as_ref().is_some_and(|status| {
                        status.container_statuses.iter().flatten().any(|it| it.started == Some(true))
                    })
                };
                let has_a_pod = host
                    .seeding
                    .pod
                    .as_deref()
                    .map_or(seat.invited && host.uid.is_some(), |seed| !is_copying(seed));
                has_a_pod && !seat.young
            },
        );
    (!goal.tasks.is_empty() && !never_came_up && goal.plan(cluster).is_ok() && goal.still_applies(cluster))
        .then(|| Job::resuming(goal, &journal.command))
}

fn is_sound(seen: &Observation) -> bool {
    seen.topology.policy.repair(&seen.cluster, |_| true)
        == (Goal { tasks: vec![Task::RestoreTemplate] }, Vec::new())
}

/// Of the members that `repair` would remove, those that are down at every look.
async fn stayed_down(etcd: &Etcd, first: &Observation, args: &Args) -> Result<BTreeSet<MemberId>> {
    let (goal, _) = first.topology.policy.repair(&first.cluster, |_| true);
    let members = first.cluster.members.iter().filter(|member| goal.tasks.contains(&Task::Prune(member.id)));
    let mut down: BTreeSet<_> = members.map(|member| member.id).collect();
    // Nothing shows whether such a member is only restarting, in another StatefulSet perhaps.
    let is_unseen = |id: &MemberId| first.host_of(*id).is_none();
    let waits =
        down.iter().any(is_unseen) && first.history.contest.is_none() && !args.change.consent.is_dry_run();
    if waits && !args.grace.is_zero() {
        let grace = humantime::format_duration(args.grace);
        output::note(format_args!(
            "A member is down, on no host that we know of. Watching for {grace} (--grace) whether it returns."
        ));
    }
    let (started, mut looks) = (Instant::now(), 1);
    while !down.is_empty()
        && (looks < PROBES || (waits && down.iter().any(is_unseen) && started.elapsed() < args.grace))
    {
        tokio::time::sleep(BETWEEN_PROBES).await;
        let cluster = look(etcd).await?.cluster;
        down.retain(|id| cluster.member(*id).is_some_and(|member| member.health == Health::Down));
        looks += 1;
    }
    Ok(down)
}

fn job(etcd: &Etcd, seen: &Observation, stayed_down: &BTreeSet<MemberId>, delete_data: bool) -> Result<Job> {
    if seen.history.contest.is_some() {
        return Err(refused(&etcd.name, seen, &Refusal::Contested));
    }
    if !seen.cluster.has_quorum() {
        return Err(refused(&etcd.name, seen, &Refusal::NoQuorum));
    }
    let (cluster, policy) = (&seen.cluster, &seen.topology.policy);
    let (goal, left) = policy.repair(cluster, |id| stayed_down.contains(&id));
    let mut job = Job::new(goal);
    if let Some(refusal) =
        left.first().filter(|_| job.goal.tasks == [Task::RestoreTemplate] && !cluster.template_borrowed)
    {
        return Err(refused(&etcd.name, seen, refusal));
    }
    job.notes.afterwards.extend(
        left.iter()
            .map(|refusal| format!("Part of the repair has to wait: etcd {} {refusal}", etcd.name.title())),
    );
    // While anything else is wrong, an old copy may yet be wanted.
    let is_whole = cluster.members.iter().all(Member::is_dependable) && seen.history.went_back.is_none();
    if delete_data && is_whole {
        job.goal.tasks.extend(cluster.leftovers().map(|seat| Task::Wipe(seat.name.clone())));
    }
    let is_left = |id| !job.goal.tasks.contains(&Task::Prune(id));
    for member in
        cluster.members.iter().filter(|member| member.health != Health::Healthy && is_left(member.id))
    {
        let trouble = seen.trouble(member.id).unwrap_or_default();
        let advice = policy
            .own_way_to_replace()
            .map_or_else(|| format!("For what to do: {}", etcd.name.command("status", "")), str::to_owned);
        job.notes
            .afterwards
            .push(format!("Left {} alone, since it may yet come back: {trouble}. {advice}", member.name));
    }
    Ok(job)
}
