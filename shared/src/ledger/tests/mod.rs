mod format;
mod reservations;

use jiff::{SignedDuration, Timestamp};

use super::Ledger;

fn at(seconds: i64) -> Timestamp {
    "2026-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)
}

/// Whether quorum counts as lost at each observation of (second, no leader).
fn leaderless<const N: usize>(observations: [(i64, bool); N]) -> [bool; N] {
    let mut ledger = Ledger::default();
    observations.map(|(second, leaderless)| {
        ledger = Ledger::decode(&ledger.encode().unwrap()).unwrap();
        ledger.note_leader(leaderless, at(second))
    })
}

#[test]
fn no_leader_for_thirty_seconds_is_no_election() {
    assert_eq!(leaderless([(0, true), (29, true), (30, true), (600, true)]), [false, false, true, true]);
}

#[test]
fn a_leader_resets_the_clock() {
    assert_eq!(leaderless([(0, true), (40, false), (50, true), (80, true)]), [false, false, false, true]);
}

#[test]
fn observations_far_apart_may_be_two_elections() {
    assert_eq!(leaderless([(0, true), (1200, true), (1230, true)]), [false, false, true]);
}

#[test]
fn an_observation_in_the_future_does_not_hold_the_clock_back() {
    assert_eq!(leaderless([(9000, true), (0, true), (30, true)]), [false, false, true]);
}
