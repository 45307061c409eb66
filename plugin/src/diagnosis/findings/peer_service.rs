//! The Service through which members find each other.

use etcd_guard_shared::quorum::Health;

use super::finding::{Code, Finding, Severity};
use crate::diagnosis::{Fault, PeerService, State};

pub(super) fn finding(state: &State) -> Option<Finding> {
    let (service, cluster) = (PeerService::of(&state.seen)?, &state.seen.cluster);
    let is_ailing = cluster.members.iter().any(|member| member.health != Health::Healthy);
    let hides_all = service.faults.iter().any(|fault| matches!(fault, Fault::Missing | Fault::WrongSelector));
    let severity = match (hides_all, is_ailing) {
        (true, true) if !cluster.has_quorum() => Severity::Critical,
        (true, _) => Severity::Warning,
        (false, _) => Severity::Advice,
    };
    let finding = Finding::new(
        severity,
        Code::HiddenPeers,
        format!("{service}, so a member that restarts may not find its peers."),
    );
    Some(match service.wanted {
        Some(_) => finding.run([state.name.command("repair", "")]),
        None if service.faults == [Fault::HidesUnready] => {
            finding.run([state.name.kubectl(&["patch", "service", &service.name, "-p", r#"{"spec":{"publishNotReadyAddresses":true}}"#])])
        }
        None => finding.and("It should be headless, with publishNotReadyAddresses, the peer port and a selector for every member."),
    })
}
