//! What is wrong or unwise, each with the commands that fix it.

mod finding;
mod fixes;
mod history;
mod layout;
mod members;
mod quorum;
mod restore;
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
    let mut findings = history::findings(state);
    findings.extend(quorum::finding(state));
    findings.extend(waiting::findings(state));
    findings.extend(members::findings(state));
    findings.extend(upkeep::findings(state));
    findings.extend(layout::findings(state));
    findings.sort_by_key(|finding| finding.severity);
    findings
}
