//! What is wrong or unwise, each with the commands that fix it.

mod certificates;
mod finding;
mod fixes;
mod hashes;
mod history;
mod layout;
mod members;
mod peer_service;
mod quorum;
mod remedies;
mod restore;
mod space;
mod upkeep;
mod waiting;

#[cfg(test)]
pub(super) use finding::Code;
pub(crate) use finding::{Finding, Severity};
pub(crate) use upkeep::unsaved_promotions;

use super::State;

pub(super) fn of(state: &State) -> Vec<Finding> {
    // Its members are meant to be stopped, and any other advice would get in the way.
    if let Some(restore) = restore::finding(state) {
        return vec![restore];
    }
    // Within a severity, a cause comes before what follows from it.
    let mut findings = history::findings(state);
    findings.extend(hashes::finding(state));
    findings.extend(certificates::findings(state));
    findings.extend(peer_service::finding(state));
    findings.extend(quorum::finding(state));
    findings.extend(space::findings(state));
    findings.extend(waiting::findings(state));
    findings.extend(members::findings(state));
    findings.extend(history::cannot_return(state));
    findings.extend(upkeep::findings(state));
    findings.extend(layout::findings(state));
    findings.sort_by_key(|finding| finding.severity);
    findings
}
