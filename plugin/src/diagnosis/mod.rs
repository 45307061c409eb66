//! From an observation to what is wrong, and the commands that fix it. No I/O.
//!
//! A command is offered only if the planner that would run it has a plan.

mod background;
mod cause;
mod findings;
mod peer_service;
mod report;
mod revisions;
mod space;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use background::{Background, Certificate, Guarding, Hashes};
pub(crate) use cause::{Cause, cause_on};
pub(crate) use findings::{Finding, Severity, unsaved_promotions};
pub(crate) use peer_service::{Fault, PeerService};
pub(crate) use report::{Condition, MemberRow, Report, Summary};
pub(crate) use space::{Space, defrag_order, judge_defrag};
pub(crate) use state::State;
