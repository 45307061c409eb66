//! Steps in words, for the plan and for progress.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::quorum::{Awaited, Health, Step, Who};

use crate::drivers::why_it_waits;
use crate::terminal::words::{count, series};

pub(crate) fn step(seen: &Observation, step: &Step) -> String {
    let host = |seat: &str| seen.topology.host(seat);
    let position = |seat: &str| host(seat).and_then(|host| host.position).unwrap_or_default();
    let volume = |seat: &str| {
        let pvcs: Vec<_> =
            host(seat).iter().flat_map(|host| host.disk.claims()).map(|(name, _)| name).collect();
        match pvcs.as_slice() {
            [] => format!("the data of {seat}"),
            [pvc] => format!("PVC {pvc}"),
            _ => format!("PVCs {}", series(pvcs)),
        }
    };
    let has_pod = |seat: &str| host(seat).is_some_and(|host| host.uid.is_some());
    match step {
        Step::MoveLeader(Who { name, .. }) => format!("Move leadership to {name}"),
        Step::Remove(Who { name, id }) => format!("Remove {name} ({id}) from the member list"),
        Step::AddLearner(seat) => format!("Add {seat} as a learner"),
        Step::Invite(seat) => format!("Seed the volume of {seat} from the live members, and start its Pod"),
        Step::Promote(Who { name, .. }) => format!("Promote {name} to a voter"),
        Step::Reopen(seat) => format!("Raise replicas to {}, which brings {seat} back", position(seat) + 1),
        Step::Close(seat) => format!("Lower replicas to {}", position(seat)),
        Step::Wipe(seat) if host(seat).is_some_and(|host| host.seeding.is_in_place) => {
            format!("Stop {seat}, so that its hostPath can be wiped")
        }
        Step::Wipe(seat) if has_pod(seat) => format!("Delete {} and its Pod", volume(seat)),
        Step::Wipe(seat) => format!("Delete {}", volume(seat)),
        Step::RestoreTemplate
            if seen.ledger.journal.as_ref().is_some_and(|journal| journal.template.is_some()) =>
        {
            "Restore the template, with no Pod restarted: its initial cluster, state and update strategy"
                .to_owned()
        }
        Step::RestoreTemplate => "Clear away what seeding has left".to_owned(),
        Step::Retire(name) => format!("Delete Machine {name}, whose controller then removes its member"),
        Step::DeleteMachine(name) => format!("Delete Machine {name}"),
        Step::DeleteNode(seat) => format!(
            "Delete Node {}",
            host(seat).and_then(|host| host.node.as_ref()).map_or(seat, |node| &node.name)
        ),
        Step::MarkMachine(name) => format!("Mark Machine {name} with delete-machine, so that it goes first"),
        Step::Resize(size) => format!(
            "Set {} to {size}",
            seen.topology.size_field.as_ref().map(ToString::to_string).unwrap_or_default()
        ),
        Step::Wait(Awaited::CatchUp(Who { name, .. })) => format!("Wait for {name} to catch up"),
        Step::Wait(Awaited::Health(Who { name, .. })) => format!("Wait for {name} to be healthy"),
        Step::Wait(Awaited::Wipe(seat)) => format!("Wait for {} to go", volume(seat)),
        Step::Wait(Awaited::Closing(seat)) => format!("Wait for the old Pod {seat} to go"),
        Step::Wait(Awaited::Removal(Who { name, .. })) => format!("Wait for the controller to remove {name}"),
        Step::Wait(Awaited::Voters(size)) => {
            format!("Wait for the controller to reach {}", count(*size, "voter"))
        }
    }
}

/// What a seed Pod is waiting for.
pub(super) fn seeding(seen: &Observation, seat: &str) -> String {
    let seed = seen.topology.host(seat).and_then(|host| host.seeding.pod.as_deref());
    seed.map(|pod| why_it_waits(pod).unwrap_or_else(|| "its seed Pod is copying the data".to_owned()))
        .unwrap_or_default()
}

/// How a wait is going.
pub(super) fn delay(seen: &Observation, awaited: &Awaited) -> String {
    match awaited {
        Awaited::CatchUp(who) | Awaited::Health(who) => {
            let detail = seen.detail(who.id);
            let behind = || detail?.lag.map(|lag| format!("{lag} entries behind"));
            detail.and_then(|detail| detail.trouble.clone()).or_else(behind).unwrap_or_default()
        }
        Awaited::Voters(_) => format!(
            "{}, {} healthy",
            count(seen.cluster.voter_count(), "voter"),
            seen.cluster.count_voters(Health::Healthy)
        ),
        Awaited::Wipe(_) | Awaited::Closing(_) | Awaited::Removal(_) => String::new(),
    }
}
