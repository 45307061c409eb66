//! What the guard says. A denial gives the numbers, and then the way forward.

use etcd_guard_shared::hosts::{Layout, Target};
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::{Caution, Change, Data, Health, Member};
use jiff::Timestamp;

use super::hearing::Proposal;

pub(super) fn about(target: &Target, predicate: &str) -> String {
    format!("etcd {} {predicate}", target.title())
}

pub(super) fn denial(target: &Target, why: &str, advice: &[String]) -> String {
    let allow = format!("To override for 10 minutes: {}", target.command("allow", ""));
    [&[about(target, why)], advice, &[allow]].concat().join("\n")
}

pub(super) fn retry(target: &Target, why: &str) -> String {
    denial(target, &format!("could not be judged just now, so try again: {why}"), &[])
}

pub(super) fn over_budget(target: &Target, budget: &str) -> String {
    about(
        target,
        &format!("could spare this member, but PodDisruptionBudget {budget} allows no eviction now."),
    )
}

pub(super) fn overridden(target: &Target, end: Timestamp) -> String {
    about(
        target,
        &format!(
            "is not guarded until {end:.0}, by an override. To end it: {}",
            target.command("allow", "--for 0")
        ),
    )
}

pub(super) fn warnings(
    target: &Target,
    seen: &Observation,
    proposal: &Proposal,
    caution: Option<Caution>,
) -> Vec<String> {
    let mut lines: Vec<_> = caution.iter().map(|caution| about(target, &caution.to_string())).collect();
    if caution.is_some() && !seen.site.product.removes_members {
        lines.extend(proposal.size.map(|size| format!("To remove them: {}", scale(target, size))));
    }
    lines.extend(proposal.warnings.iter().map(|warning| about(target, warning)));
    lines.extend(blindness(target, seen));
    lines
}

pub(super) fn way_forward(target: &Target, seen: &Observation, proposal: &Proposal) -> Vec<String> {
    let untouched = seen.cluster.voters().filter(|voter| !proposal.change.members().contains(&voter.id));
    let discounted: Vec<_> = untouched.filter_map(|voter| discounted(seen, voter)).collect();
    let mut lines = Vec::new();
    if !discounted.is_empty() {
        lines.push(format!(
            "Not counted: {}. For details: {}",
            discounted.join(", "),
            target.command("status", "")
        ));
    }
    match (&proposal.change, proposal.size, seen.cluster.voter_count()) {
        (_, Some(size @ 1..), _) => lines.push(format!("To shrink it safely: {}", scale(target, size))),
        (Change::Drop { .. }, ..) => {}
        (Change::Stop(_) | Change::Destroy(_) | Change::Erase(_), _, 1 | 2)
            if *target != Target::ControlPlane =>
        {
            lines.push(format!("It takes three members to spare one. To grow it: {}", scale(target, 3)));
        }
        _ => {}
    }
    lines.extend(blindness(target, seen));
    lines
}

/// Goes by the host's name, which the caller knows, and repeats nothing that a member told us.
fn discounted(seen: &Observation, voter: &Member) -> Option<String> {
    let why = match (voter.health, voter.data) {
        (Health::Down, _) => "is down",
        _ if voter.leaving => "is leaving",
        (Health::Unknown, _) => "is not known to be healthy",
        (Health::Healthy, Data::Intact) => return None,
        (Health::Healthy, _) => "is losing its volume",
    };
    let name = seen.host_of(voter.id).map_or("a member with no host", |host| &host.name);
    Some(format!("{name} {why}"))
}

fn blindness(target: &Target, seen: &Observation) -> Option<String> {
    let basis = match seen.site.layout {
        Layout::Machines(_) => "Machine conditions",
        Layout::ControlPlane => "Node readiness",
        _ => "Pod readiness",
    };
    let title = target.title();
    seen.blind.as_ref().map(|_| {
        format!("Judged blind, from {basis}: etcd {title} could not be read. The guard's log says why.")
    })
}

fn scale(target: &Target, size: usize) -> String {
    target.command("scale", &format!("--replicas {size}"))
}
