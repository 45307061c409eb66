//! What the guard says. A denial gives the numbers, and then the way forward.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{Target, Topology, deletes_claims_when_deleted};
use etcd_guard_shared::ledger::Uninstall;
use etcd_guard_shared::printable;
use etcd_guard_shared::quorum::{
    Caution, Change, Data, Health, ManagedBy, Member, Refusal, Sizing, WentBack,
};
use jiff::Timestamp;

pub(crate) fn about(target: &Target, predicate: &str) -> String {
    format!("etcd {} {predicate}", target.title())
}

pub(crate) fn denial(target: &Target, why: &str, advice: &[String]) -> String {
    let allow = format!("To override for 10 minutes: {}", target.command("allow", ""));
    [&[about(target, why)], advice, &[allow]].concat().join("\n")
}

pub(crate) fn retry(target: &Target, why: &str) -> String {
    denial(target, &format!("could not be judged just now, so try again: {why}"), &[])
}

pub(crate) fn over_budget(target: &Target, budget: &str) -> String {
    about(
        target,
        &format!("could spare this member, but PodDisruptionBudget {budget} allows no eviction now."),
    )
}

pub(crate) fn overridden(target: &Target, end: Timestamp) -> String {
    about(
        target,
        &format!(
            "is not guarded until {end:.0}, by an override. To end it: {}",
            target.command("allow", "--for 0")
        ),
    )
}

pub(crate) fn uninstalled(target: &Target, uninstall: &Uninstall, topology: &Topology) -> String {
    let loses_data = topology.set.as_deref().is_some_and(deletes_claims_when_deleted)
        || topology.hosts.iter().all(|host| host.disk.is_ephemeral());
    let data = if loses_data { "Its data goes too" } else { "Its volumes stay" };
    about(
        target,
        &format!("is being uninstalled with Helm release {}. {data}.", printable(&uninstall.release)),
    )
}

pub(crate) fn uninstall_denied(uninstall: &Uninstall) -> String {
    format!("would go with Helm release {}, and the guard is strict.", printable(&uninstall.release))
}

pub(crate) fn no_lease(target: &Target, quota: &str) -> String {
    format!(
        "could spare this member, but ResourceQuota {quota} allows no Lease {} to note that in.\n\
         Raise its count/leases.coordination.k8s.io by one.",
        target.lease_name()
    )
}

/// `size` is what the caller was after, here and in [`way_forward`].
pub(crate) fn warnings(
    target: &Target,
    seen: &Observation,
    caution: Option<Caution>,
    size: Option<usize>,
    others: &[String],
) -> Vec<String> {
    let mut lines: Vec<_> = caution.iter().map(|caution| about(target, &caution.to_string())).collect();
    if caution.is_some() && !seen.topology.policy.removes_members {
        lines.extend(size.map(|size| resize("To remove them", target, seen, size)));
    }
    lines.extend(seen.history.went_back.map(|WentBack { from, to }| {
        about(
            target,
            &format!(
                "had reached revision {from}, and is now at {to}. Unless it was restored, writes were lost."
            ),
        )
    }));
    lines.extend(others.iter().map(|warning| about(target, warning)));
    lines.extend(blindness(target, seen));
    lines
}

pub(crate) fn way_forward(
    target: &Target,
    seen: &Observation,
    change: &Change,
    size: Option<usize>,
) -> Vec<String> {
    let untouched = seen.cluster.voters().filter(|voter| !change.members().contains(&voter.id));
    let discounted: Vec<_> = untouched.filter_map(|voter| discounted(seen, voter)).collect();
    let mut lines = Vec::new();
    if !discounted.is_empty() {
        lines.push(format!(
            "Not counted: {}. For details: {}",
            discounted.join(", "),
            target.command("status", "")
        ));
    }
    match (change, size, seen.cluster.voter_count()) {
        (_, Some(size @ 1..), _) => lines.push(resize("To shrink it safely", target, seen, size)),
        (Change::Drop { .. }, ..) => {}
        (Change::Destroy(_), _, 1 | 2) if seen.cluster.members.iter().all(|member| member.ephemeral) => lines.push(format!(
            "Its data goes with its Pod. To move it, make the etcd anew on PVCs, and restore this snapshot there: {}",
            target.command("snapshot save", "etcd.db")
        )),
        (Change::Stop(_) | Change::Destroy(_) | Change::Erase(_), _, 1 | 2)
            if !matches!(seen.topology.policy.members, ManagedBy::Admin { .. }) =>
        {
            lines.push(format!(
                "It takes three members to spare one. {}",
                resize("To grow it", target, seen, 3)
            ));
        }
        _ => {}
    }
    if seen.cluster.has_lost_quorum() && seen.may_recover(true).is_ok() {
        lines.push(format!(
            "If the others are gone for good: {}",
            target.command("recover", "--dry-run --delete-data")
        ));
    }
    if let (Change::Drop { .. }, Sizing::Unknown(_)) = (change, &seen.topology.policy.size) {
        lines.push(
            "Its owner could not be read, so a teardown would not show. The chart's extraOwners grants that."
                .to_owned(),
        );
    }
    lines.extend(blindness(target, seen));
    if seen.blind.is_some() && seen.ledger.remembers_members() {
        // Here `repair` would join a removed member again.
        let is_shrinking = size.is_some_and(|size| size > 0) && seen.topology.policy.size == Sizing::Direct;
        lines.push(match is_shrinking {
            true => {
                "If members were removed since it was last read, that shrink also brings the list up to date."
                    .to_owned()
            }
            false => {
                format!("If members were removed since it was last read: {}", target.command("repair", ""))
            }
        });
    }
    lines
}

pub(crate) fn being_restored(target: &Target) -> String {
    format!(
        "is being restored, and its Pods must stay stopped until that is done. To see how far it is: {}",
        target.command("status", "")
    )
}

/// The way forward from a refusal that is not about the number of members. Empty for any other.
pub(crate) fn on_refusal(target: &Target, refusal: &Refusal, size: Option<usize>) -> Vec<String> {
    let status = target.command("status", "");
    match refusal {
        Refusal::Contested => vec![format!("To see the sides: {status}")],
        Refusal::SecondCluster(_) => {
            let grow = size.map(|size| format!("To grow it safely: {}", scale(target, size)));
            grow.into_iter().chain([format!("For the setting that rules this out: {status}")]).collect()
        }
        Refusal::CannotReturn { .. } => vec![format!("Fix that first. For details: {status}")],
        _ => Vec::new(),
    }
}

/// Goes by the host's name, which the caller knows, and repeats nothing that a member told us.
fn discounted(seen: &Observation, voter: &Member) -> Option<String> {
    let why = match (voter.health, voter.data) {
        (Health::Down, _) => "is down",
        _ if voter.leaving => "is leaving",
        (Health::Unknown, _) => "is not known to be healthy",
        (Health::Healthy, Data::Intact) => return None,
        (Health::Healthy, Data::Unverified | Data::Empty) => "is not known to hold the data",
        (Health::Healthy, _) => "is losing its volume",
    };
    let name = seen.host_of(voter.id).map_or("a member with no host", |host| &host.name);
    Some(format!("{name} {why}"))
}

fn blindness(target: &Target, seen: &Observation) -> Option<String> {
    let basis = seen.topology.readiness;
    let title = target.title();
    seen.blind.as_ref().map(|_| {
        format!("Judged blind, from {basis}: etcd {title} could not be read. The guard's log says why.")
    })
}

/// Where the plugin would refuse, this names the way that it would name.
fn resize(purpose: &str, target: &Target, seen: &Observation, size: usize) -> String {
    match &seen.topology.policy.size {
        Sizing::Refused(instead) => format!("kubectl etcd scale does not apply: {instead}"),
        _ => format!("{purpose}: {}", scale(target, size)),
    }
}

fn scale(target: &Target, size: usize) -> String {
    target.command("scale", &format!("--replicas {size}"))
}
