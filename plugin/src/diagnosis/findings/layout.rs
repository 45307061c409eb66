//! Layouts that work today, and fail sooner than their size suggests.

use std::collections::BTreeMap;

use etcd_guard_shared::hosts::DiskKind;
use etcd_guard_shared::quorum::{Health, Member, majority};

use super::finding::{Code, Finding, Severity};
use crate::diagnosis::State;
use crate::drivers;
use crate::terminal::words::count;

pub(super) fn findings(state: &State) -> impl Iterator<Item = Finding> {
    let crowded = one_node(state).or_else(|| one_zone(state));
    [even_size(state), crowded, ephemeral_storage(state), forces_new_cluster(state)].into_iter().flatten()
}

fn forces_new_cluster(state: &State) -> Option<Finding> {
    let host = state
        .seen
        .topology
        .hosts
        .iter()
        .find(|host| state.pod(host).is_some_and(|etcd| etcd.settings.forces_new_cluster()))?;
    let message = format!(
        "{} runs with --force-new-cluster, and would drop every other member when it restarts.",
        host.name
    );
    Some(Finding::new(Severity::Warning, Code::ForcesNewCluster, message).and("Remove that setting."))
}

fn even_size(state: &State) -> Option<Finding> {
    let voters = state.seen.cluster.voter_count();
    // While members are broken or changing, the size is the least of it, and `scale` would refuse.
    let is_settled =
        state.seen.ledger.journal.is_none() && state.seen.cluster.count_voters(Health::Healthy) == voters;
    if voters == 0 || voters % 2 == 1 || !is_settled {
        return None;
    }
    let message =
        format!("{voters} voters survive no more failures than {} would. Use an odd number.", voters - 1);
    // No member can join on ephemeral storage, which has a finding of its own.
    let scale = state
        .scale_command(voters + 1)
        .ok()
        .filter(|_| state.seen.cluster.members.iter().all(|it| !it.ephemeral));
    Some(Finding::new(Severity::Advice, Code::EvenSize, message).run(scale))
}

fn one_node(state: &State) -> Option<Finding> {
    let message = crowding(state, "Node", |member| state.node(member))?;
    Some(spread(state, Finding::new(Severity::Advice, Code::OneNode, message), "kubernetes.io/hostname"))
}

fn one_zone(state: &State) -> Option<Finding> {
    let message = crowding(state, "Zone", |member| state.zone(member))?;
    Some(spread(state, Finding::new(Severity::Advice, Code::OneZone, message), "topology.kubernetes.io/zone"))
}

/// Names the place that holds several voters, and without which there is no quorum.
fn crowding(state: &State, kind: &str, place_of: impl Fn(&Member) -> Option<String>) -> Option<String> {
    let mut places = BTreeMap::<_, usize>::new();
    state.seen.cluster.voters().filter_map(place_of).for_each(|place| *places.entry(place).or_default() += 1);
    let (place, held) = places.into_iter().max_by_key(|(_, held)| *held)?;
    let voters = state.seen.cluster.voters().count();
    (held > 1 && voters - held < majority(voters)).then(|| {
        format!("{kind} {place} holds {held} of {}, so quorum goes with it.", count(voters, "voter"))
    })
}

fn spread(state: &State, finding: Finding, key: &str) -> Finding {
    finding.and(drivers::of(state.seen.topology.kind).spreading_advice(key))
}

fn ephemeral_storage(state: &State) -> Option<Finding> {
    let kind = state.seen.cluster.members.iter().find_map(|member| {
        match state.seen.host_of(member.id)?.disk.kind {
            DiskKind::Ephemeral(kind) => Some(kind),
            _ => None,
        }
    })?;
    let message =
        format!("The data is on {kind}: a member whose Pod is deleted comes back empty, and cannot rejoin.");
    Some(
        Finding::new(Severity::Advice, Code::EphemeralStorage, message)
            .and("See \"Moving off an emptyDir\" in the runbooks."),
    )
}
