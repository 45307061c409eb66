//! What the webhook holds up, and whose caller does not try again.

use etcd_guard_shared::hosts::Host;
use etcd_guard_shared::printable;
use etcd_guard_shared::quorum::Change;
use jiff::SignedDuration;

use super::finding::{Code, Finding, Severity};
use crate::diagnosis::State;
use crate::terminal::output::command_line;
use crate::terminal::words::span;

/// Nothing tells us when the release is rolled back, so the finding has to lapse.
const UNINSTALL_SHOWN_FOR: SignedDuration = SignedDuration::from_hours(24);

pub(super) fn findings(state: &State) -> impl Iterator<Item = Finding> {
    let pods = state.seen.topology.hosts.iter().filter_map(|host| left_on_node(state, host));
    pods.chain(uninstall(state)).chain(no_room_for_ledger(state))
}

fn left_on_node(state: &State, host: &Host) -> Option<Finding> {
    let (seen, taint, node) = (&state.seen, host.overdue_for.as_ref()?, printable(&host.node.as_ref()?.name));
    let message = format!("Pod {} is still on Node {node}, which has the taint {taint}.", host.name);
    let finding = Finding::new(Severity::Warning, Code::PodLeftOnNode, message)
        .and("The taint controller does not try again once its delete was denied.");
    let change = if host.disk.is_ephemeral() { Change::Destroy } else { Change::Stop };
    Some(match seen.member_on(&host.name).map(|id| seen.history.judge(&seen.cluster, &change(id))) {
        Some(Err(refusal)) => {
            finding.and(format!("Delete it once the others are healthy. For now, etcd {refusal}"))
        }
        _ => finding.run([state.name.kubectl(&["delete", "pod", &host.name, "--wait=false"])]),
    })
}

fn uninstall(state: &State) -> Option<Finding> {
    let uninstall = state.seen.ledger.uninstall.as_ref()?;
    let age =
        Some(state.seen.now.duration_since(uninstall.since)).filter(|age| *age < UNINSTALL_SHOWN_FOR)?;
    let helm = |verb| command_line(["helm", verb, &uninstall.release, "-n", &uninstall.namespace]);
    let message = format!(
        "Helm began to uninstall release {} {} ago, and left this etcd.",
        printable(&uninstall.release),
        span(age)
    );
    Some(
        Finding::new(Severity::Warning, Code::UnfinishedUninstall, message)
            .and("To keep it, and bring back what Helm has deleted:")
            .and(format!("  {} REVISION", helm("rollback")))
            .and("To finish the uninstall, which stops it for good:")
            .and(format!("  {} && {}", state.name.command("allow", ""), helm("uninstall"))),
    )
}

fn no_room_for_ledger(state: &State) -> Option<Finding> {
    let quota = printable(state.background.full_quota.as_ref()?);
    let message =
        format!("ResourceQuota {quota} allows no Lease for the ledger, so the webhook denies every restart.");
    Some(
        Finding::new(Severity::Warning, Code::NoRoomForLedger, message)
            .and("Raise its count/leases.coordination.k8s.io by one."),
    )
}
