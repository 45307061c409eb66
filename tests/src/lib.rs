//! What the tests stand on.

pub mod command;
pub mod wait;
