//! What kubectl-etcd and etcd-guard share. Data flows one way:
//!
//! 1. [`hosts`] surveys Kubernetes for what runs the members, helped by [`spec`], [`credentials`] and [`products`].
//! 2. [`observe`] asks the members through [`etcd`], and adds what the [`ledger`] has in flight.
//! 3. [`quorum`] judges the result. It is pure, and both programs ask it the same questions.

pub mod api;
pub mod credentials;
pub mod etcd;
pub mod hosts;
pub mod ledger;
mod metadata;
#[doc(hidden)]
pub mod names;
pub mod observe;
pub mod products;
pub mod quorum;
pub mod spec;
mod text;

use std::time::Duration;

pub use text::{printable, printable_lines};

/// The most members that one etcd may have here. etcd itself advises no more than 7.
pub const MOST_MEMBERS: usize = 32;

/// How long a Node must be NotReady to count as dead, and how long a new host may take to join.
pub const DEFAULT_GRACE: Duration = Duration::from_secs(120);
