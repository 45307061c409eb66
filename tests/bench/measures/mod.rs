//! One file for each measure. Each prints its own rows, and panics if what it timed did not do its job.

pub mod audit;
pub mod callers;
pub mod deletes;
pub mod fleet;
pub mod floor;
pub mod idle;
pub mod large;
pub mod leader;
pub mod scale;
pub mod status;
pub mod unrelated;
