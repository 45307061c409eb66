mod member_id;
mod model;
pub(crate) mod notation;
mod properties;
mod tables;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2379), failure_persistence: None, ..Config::default() }
}
