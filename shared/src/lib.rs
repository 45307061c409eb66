//! What kubectl-etcd and etcd-guard share. Data flows one way:
//!
//! 1. `gather` reads Kubernetes and asks the members, which gives `Facts`.
//! 2. `assess` turns those and the time into a [`quorum::Cluster`], with [`hosts`], [`products`] and the [`ledger`].
//! 3. [`quorum`] judges changes to it, and plans. Both programs ask it the same questions.
//!
//! Only the first does I/O. `transaction` holds the three to their order.
//!
//! What these pages show keeps compiling in later releases. Items marked `#[doc(hidden)]` are there for the two
//! programs alone: they are not offered, and may change in any release.

pub mod api;
#[doc(hidden)]
pub mod assess;
mod compat;
pub mod credentials;
pub mod etcd;
#[doc(hidden)]
pub mod facts;
#[cfg(any(test, feature = "fixtures"))]
#[doc(hidden)]
pub mod fixtures;
#[doc(hidden)]
pub mod gather;
pub mod hosts;
pub mod ledger;
mod metadata;
#[doc(hidden)]
pub mod names;
pub mod products;
pub mod quorum;
mod read;
pub mod spec;
#[cfg(test)]
mod table;
mod text;
#[doc(hidden)]
pub mod transaction;

use std::time::Duration;

pub use compat::observe;
pub use text::{printable, printable_lines};

/// The most members that one etcd may have here. etcd itself advises no more than 7.
pub const MOST_MEMBERS: usize = 32;

/// How long a Node must be NotReady to count as dead, and how long a new host may take to join.
pub const DEFAULT_GRACE: Duration = Duration::from_secs(120);
