//! The next step after a refusal, and what to know before saying yes to a plan.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{deletes_claims_when_scaled, ordinals};
use etcd_guard_shared::printable;
use etcd_guard_shared::quorum::{Goal, Refusal, Sizing, Step, Task, majority};

use crate::connect::name::Name;
use crate::diagnosis::unsaved_promotions;
use crate::drivers;
use crate::terminal::error::Error;
use crate::terminal::output::quoted;
use crate::terminal::words::{count, series};

pub(crate) fn refused(etcd: &Name, seen: &Observation, refusal: &Refusal) -> Error {
    let next = match refusal {
        Refusal::OwnerUnreadable(why) => return Error::Failed(why.clone()),
        Refusal::ScaledElsewhere(_) | Refusal::SizeNotAllowed { .. } => return etcd.refusal(refusal),
        Refusal::RolloutWipesData { .. } => "Move it to PVCs first.".to_owned(),
        Refusal::RolloutOfTwo { .. } => "Choose 1 or 3.".to_owned(),
        Refusal::Contested => format!("To see the sides, and how to choose: {}", etcd.command("status", "")),
        Refusal::NoQuorum => recovery(etcd, seen),
        Refusal::LastMember | Refusal::LastCopy | Refusal::NoSuccessor
            if seen.cluster.voter_count() == 1 && seen.topology.policy.may_scale().is_ok() =>
        {
            format!("To have members to spare, grow it first: {}", etcd.command("scale", "--replicas 3"))
        }
        Refusal::NotTopOrdinal(pod) => {
            format!("To give {pod} a new member instead: {}", etcd.command("replace", pod))
        }
        Refusal::ForeignMember(name) => format!("If it should go: {}", etcd.command("remove", &quoted(name))),
        Refusal::OtherLearner(_) => format!("To promote or remove it: {}", etcd.command("repair", "")),
        _ => format!("{}For details: {}", not_counted(seen), etcd.command("status", "")),
    };
    etcd.refusal(refusal).and(next)
}

/// What to know about ending up with `size` members by way of `goal`.
pub(crate) fn on_size(seen: &Observation, goal: &Goal, size: usize) -> Vec<String> {
    let rollout = match &seen.topology.policy.size {
        Sizing::DirectThenOwner { field } if goal.tasks.contains(&Task::Resize(size)) => {
            Some(format!("Once {field} changes, the operator restarts every Pod, one at a time."))
        }
        _ => None,
    };
    rollout.into_iter().chain(on_tolerance(size)).collect()
}

pub(crate) fn on_tolerance(size: usize) -> Option<String> {
    match size {
        1 => Some("With one member, every restart is an outage.".to_owned()),
        2 => Some("Two members can spare neither, and so are less available than one.".to_owned()),
        _ if size.is_multiple_of(2) => {
            Some(format!("{size} members survive no more failures than {} do.", size - 1))
        }
        _ => None,
    }
}

/// A shrink keeps them unless told otherwise, and they stand in the way of the next growth.
pub(crate) fn on_kept_pvcs(etcd: &Name, seen: &Observation, goal: &Goal) -> Option<String> {
    let is_kept = |seat: &String| {
        goal.tasks.contains(&Task::Close(seat.clone())) && !goal.tasks.contains(&Task::Wipe(seat.clone()))
    };
    let hosts = seen.topology.hosts.iter().filter(|host| is_kept(&host.name));
    let pvcs: Vec<_> = hosts.flat_map(|host| host.disk.claims()).map(|(name, _)| name).collect();
    (!pvcs.is_empty() && !seen.topology.set.as_deref().is_some_and(deletes_claims_when_scaled)).then(|| {
        format!(
            "An old copy of the data stays on {}. To delete it: {}",
            series(pvcs),
            etcd.command("repair", "--delete-data")
        )
    })
}

/// Its next upgrade would otherwise bring the old count back.
pub(crate) fn on_helm_release(seen: &Observation, size: usize) -> Option<String> {
    let set = seen.topology.set.as_deref().filter(|set| ordinals(set).len() != size)?;
    let release = printable(set.metadata.annotations.as_ref()?.get("meta.helm.sh/release-name")?);
    Some(format!(
        "Helm release {release} still has the old count. Set its value for replicas to {size} before its next upgrade."
    ))
}

/// Once the template lists fewer members than there are, fewer lost volumes start a second cluster.
pub(crate) fn on_growth(etcd: &Name, seen: &Observation, size: usize) -> Option<String> {
    let listed = seen.history.starts.iter().find_map(|start| start.bootstrap.as_ref())?.list.len();
    let (advice, command) = drivers::of(seen.topology.kind).bootstrap_advice(etcd, seen);
    let command = command.map(|command| format!("\n  {command}")).unwrap_or_default();
    (listed < size).then(|| format!(
  "The template says that the cluster is new, and lists only {}: losing {} can start a second, empty cluster.\n{advice}{command}",
  count(listed, "member"), count(majority(listed), "volume")))
}

fn not_counted(seen: &Observation) -> String {
    let doubtful = seen.cluster.voters().filter(|voter| !voter.is_dependable()).map(|voter| {
        let trouble = seen.trouble(voter.id);
        format!(
            "Not counted: {}, since {}.\n",
            voter.name,
            trouble.map_or_else(|| "it is leaving".to_owned(), |why| format!("it is not healthy ({why})"))
        )
    });
    doubtful.collect()
}

fn recovery(etcd: &Name, seen: &Observation) -> String {
    format!(
        "{}If members are restarting, wait for them. Otherwise, bring enough of them back with their data. Do not delete any volume.\n\
         If they are gone for good, restore a snapshot, or go on from a survivor: {}",
        not_counted(seen),
        etcd.command("recover", drivers::wiping_flags(seen))
    )
}

pub(super) fn on_plan(etcd: &Name, seen: &Observation, steps: &[Step]) -> Vec<String> {
    let driver = drivers::of(seen.topology.kind);
    let mut notes = Vec::new();
    if steps.iter().any(|step| driver.deletes_data(seen, step))
        || !driver.deleted_pvcs(seen, steps).is_empty()
    {
        notes.push(format!(
            "This deletes a copy of the data. To take a snapshot first:\n  {}",
            etcd.command("snapshot save", ".")
        ));
    }
    if steps.iter().any(|step| matches!(step, Step::Promote(_))) {
        notes.extend(unsaved_promotions(seen));
    }
    notes
}
