//! The Lease that both programs share for one etcd: disruptions in flight, and what was last seen.
//!
//! [`Transaction`](crate::transaction::Transaction) is the one way to reserve in it.

mod journal;
mod mark;
mod record;
mod reservation;
mod store;
#[cfg(test)]
mod tests;
mod uninstall;

pub use crate::compat::ledger::*;
pub use journal::{BorrowedTemplate, Journal};
pub(crate) use mark::Mark;
pub use record::Ledger;
pub(crate) use record::SeenMember;
pub use reservation::Precondition;
pub(crate) use reservation::{Disruption, Reservation};
pub use store::{Entry, LedgerError, Lock, Store};
#[doc(hidden)]
pub use uninstall::Uninstall;
