//! The Lease that both programs share for one etcd: disruptions in flight, and what was last seen.
//!
//! Two deletes that arrive together each see a healthy etcd. So every disruption goes in this order: read the
//! Lease, observe, judge, then write a reservation if no other has been written since the read.

mod journal;
mod record;
mod reservation;
mod store;
#[cfg(test)]
mod tests;

pub use journal::{BorrowedTemplate, Journal};
pub use record::Ledger;
pub(crate) use record::SeenMember;
pub use reservation::Witness;
pub(crate) use reservation::{Disruption, Reservation};
pub use store::{Entry, LedgerError, Lock, Store};
