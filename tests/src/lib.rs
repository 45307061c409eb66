//! What the tests stand on.

pub mod command;
#[cfg(feature = "servers")]
pub mod loopback;
pub mod wait;
