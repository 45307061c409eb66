//! What release 0.1 offered and the programs no longer use, built on what they do use.
//!
//! Nothing else in the crate depends on this. Each module is offered again under the path that it had.

#![allow(deprecated)]

pub(crate) mod hosts;
mod joining;
pub mod observe;
pub(crate) mod products;
pub(crate) mod quorum;

pub(crate) mod ledger {
    #[deprecated(note = "renamed to `Precondition`")]
    pub type Witness = crate::ledger::Precondition;
}
