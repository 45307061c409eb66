//! Snapshot files on this machine: writing one safely, checking one, and what it holds.

mod bolt;
mod checksum;
mod contents;
mod file;

mod write;

pub(crate) use self::contents::{Contents, User};
pub(crate) use self::file::Snapshot;
pub(crate) use self::write::{Draft, copy, timestamped};
