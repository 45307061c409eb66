//! What the tests stand on. `lab` and `loopback` each provide a Kubernetes; the rest works on either.
#![cfg(feature = "servers")]

pub mod api;
pub mod cleanup;
pub mod command;
pub mod direct;
pub mod lab;
pub mod loopback;
pub mod members;
pub mod messages;
pub mod metrics;
pub mod monitor;
pub mod namespace;
pub mod prelude;
pub mod runtime;
pub mod statefulset;
pub mod status;
pub mod wait;
