//! The rules. Nothing here does I/O or knows a Kubernetes or etcd type.
//!
//! [`judge`] says whether one [`Change`] is safe for a [`Cluster`]. [`Goal::next_step`] says what brings a cluster
//! nearer to a [`Goal`], and asks `judge` before it names a step that could do harm.

mod change;
mod cluster;
mod commands;
mod goal;
mod history;
mod judge;
mod policy;
mod refusal;
mod repair;
mod resume;
mod seat;
mod simulate;
mod starts;
mod step;
#[cfg(test)]
pub(crate) mod tests;

pub use change::Change;
pub use cluster::{Cluster, Consensus, Data, Health, Member, MemberId, Role, majority};
#[doc(hidden)]
pub use commands::Selection;
pub use goal::{Goal, Task};
#[doc(hidden)]
pub use history::{Contest, History, Side, Sign, WentBack};
pub(crate) use judge::judge_departures;
pub use judge::{Caution, judge};
pub use policy::Sizes;
#[doc(hidden)]
pub use policy::{Lifecycle, ManagedBy, Policy, Sizing};
pub use refusal::{Refusal, Tally};
pub use seat::{NodeState, Seat, SeatState, Volume};

#[doc(hidden)]
pub use starts::{Bootstrap, Founders, Start};
pub use step::{Awaited, Step, Who};

pub use crate::compat::quorum::*;
