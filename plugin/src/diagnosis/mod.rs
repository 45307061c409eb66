//! From an observation to what is wrong, and the commands that fix it. No I/O.
//!
//! A command is offered only if the planner that would run it has a plan.

mod findings;
mod report;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use findings::{Finding, Severity, unsaved_promotions};
pub(crate) use report::{Condition, MemberRow, Report, Summary};
pub(crate) use state::{Background, PeerService, Publishes, State};
