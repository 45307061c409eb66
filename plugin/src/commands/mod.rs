//! One module for each command: flags in, a job or a report out. None imports another.

pub(crate) mod add;
pub(crate) mod allow;
pub(crate) mod certs;
pub(crate) mod complete;
pub(crate) mod create;
pub(crate) mod ctl;
pub(crate) mod defrag;
pub(crate) mod endpoints;
pub(crate) mod list;
pub(crate) mod move_leader;
pub(crate) mod recover;
pub(crate) mod remove;
pub(crate) mod repair;
pub(crate) mod replace;
pub(crate) mod restore;
pub(crate) mod scale;
pub(crate) mod snapshot;
pub(crate) mod status;
