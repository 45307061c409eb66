//! Layouts that work today, and fail sooner than their size suggests.

use std::collections::BTreeMap;

use etcd_guard_shared::hosts::{DiskKind, HostKind};
use etcd_guard_shared::printable;
use etcd_guard_shared::quorum::{Health, majority};
use etcd_guard_shared::spec::Url;

use super::{Code, Finding, Severity};
use crate::commands::status::background::{PeerService, Publishes};
use crate::commands::status::facts::{Facts, MemberFacts};
use crate::output::count;

pub(super) fn findings(facts: &Facts) -> impl Iterator<Item = Finding> {
    let crowded = one_node(facts).or_else(|| one_zone(facts));
    [even_size(facts), crowded, ephemeral_storage(facts), hidden_peers(facts), forces_new_cluster(facts)]
        .into_iter()
        .flatten()
}

fn forces_new_cluster(facts: &Facts) -> Option<Finding> {
    let host = facts.hosts.iter().find(|host| host.pod.as_ref().is_some_and(|pod| pod.forces_new_cluster))?;
    let message = format!(
        "{} runs with --force-new-cluster, and would drop every other member when it restarts.",
        host.name
    );
    Some(Finding::new(Severity::Warning, Code::ForcesNewCluster, message).and("Remove that setting."))
}

fn even_size(facts: &Facts) -> Option<Finding> {
    let voters = facts.cluster.voter_count();
    // While members are broken or changing, the size is the least of it, and `scale` would refuse.
    let is_settled = facts.journal.is_none() && facts.cluster.count_voters(Health::Healthy) == voters;
    if voters == 0 || voters % 2 == 1 || !is_settled {
        return None;
    }
    let message =
        format!("{voters} voters survive no more failures than {} would. Use an odd number.", voters - 1);
    let can_scale = !facts.product.refuses_scaling && facts.cluster.members.iter().all(|it| !it.ephemeral);
    let scale = can_scale.then(|| facts.command("scale", &format!("--replicas {}", voters + 1)));
    Some(Finding::new(Severity::Advice, Code::EvenSize, message).run(scale))
}

fn one_node(facts: &Facts) -> Option<Finding> {
    let message = crowding(facts, "Node", |member| member.node.as_deref())?;
    Some(spread(facts, Finding::new(Severity::Advice, Code::OneNode, message), "kubernetes.io/hostname"))
}

fn one_zone(facts: &Facts) -> Option<Finding> {
    let message = crowding(facts, "Zone", |member| member.zone.as_deref())?;
    Some(spread(facts, Finding::new(Severity::Advice, Code::OneZone, message), "topology.kubernetes.io/zone"))
}

/// Names the place that holds several voters, and without which there is no quorum.
fn crowding(facts: &Facts, kind: &str, place_of: impl Fn(&MemberFacts) -> Option<&str>) -> Option<String> {
    let mut places = BTreeMap::<_, usize>::new();
    facts.voters().filter_map(place_of).for_each(|place| *places.entry(place).or_default() += 1);
    let (place, held) = places.into_iter().max_by_key(|(_, held)| *held)?;
    let voters = facts.voters().count();
    (held > 1 && voters - held < majority(voters)).then(|| {
        format!("{kind} {place} holds {held} of {}, so quorum goes with it.", count(voters, "voter"))
    })
}

fn spread(facts: &Facts, finding: Finding, key: &str) -> Finding {
    match facts.hosts.first().map(|host| host.kind) {
        Some(HostKind::Pod) => finding
            .and(format!("Give the Pods topologySpreadConstraints on {key}. One whose volume cannot move must then be replaced.")),
        Some(HostKind::Machine) => finding.and("Give the Cluster more failure domains, and replace Machines one at a time."),
        _ => finding.and("Join members elsewhere, and remove some of these."),
    }
}

fn ephemeral_storage(facts: &Facts) -> Option<Finding> {
    let kind = facts.members.iter().find_map(|member| match facts.host_of(member)?.disk {
        DiskKind::Ephemeral(kind) => Some(kind),
        _ => None,
    })?;
    let message =
        format!("The data is on {kind}: a member whose Pod is deleted comes back empty, and cannot rejoin.");
    Some(
        Finding::new(Severity::Advice, Code::EphemeralStorage, message)
            .and("Take a snapshot, and restore it into an etcd that has volumeClaimTemplates."),
    )
}

fn hidden_peers(facts: &Facts) -> Option<Finding> {
    let PeerService { name, publishes } = facts.peer_service.as_ref()?;
    let mut peer_urls =
        facts.members.iter().flat_map(|it| &it.peer_urls).filter_map(|url| url.parse::<Url>().ok());
    let finding = |severity, fault: &str| {
        let message =
            format!("Service {} {fault}, so a member that restarts may not find its peers.", printable(name));
        Finding::new(severity, Code::HiddenPeers, message)
    };
    match publishes {
        Publishes::ReadyPods => {
            let patch = r#"{"spec":{"publishNotReadyAddresses":true}}"#;
            let finding = finding(Severity::Advice, "hides Pods that are not Ready");
            Some(finding.run([facts.kubectl(&["patch", "service", name, "-p", patch])]))
        }
        Publishes::Nothing if peer_urls.any(|url| url.resolves_through(name)) => {
            Some(finding(Severity::Warning, "does not exist").and(
                "Create it again: headless, with publishNotReadyAddresses and the StatefulSet's selector.",
            ))
        }
        Publishes::Nothing | Publishes::AllPods => None,
    }
}
