//! Whether the cluster as a whole serves. `tests/consensus.txt` has every case.

use jiff::Timestamp;

use super::Matched;
use crate::ledger::Ledger;
use crate::quorum::{Consensus, Health, Member, majority};

/// Also notes in `ledger` since when there has been no leader.
pub(super) fn of(matched: &Matched, members: &[Member], ledger: &mut Ledger, now: Timestamp) -> Consensus {
    if matched.blind.is_some() {
        let voters = || members.iter().filter(|member| member.votes());
        let ready = voters().filter(|voter| voter.health == Health::Healthy).count();
        let needed = majority(voters().count());
        let ailing =
            matched.members.iter().filter(|it| !it.listed.learner && it.self_report == Some(false)).count();

        let is_leaderless = ailing >= needed && ledger.note_leader(true, now);
        return match (is_leaderless, ready >= needed) {
            (true, _) => Consensus::Leaderless,
            (false, true) => {
                ledger.note_leader(false, now);
                Consensus::Serving
            }
            (false, false) => Consensus::Unclear,
        };
    }
    match ledger.note_leader(matched.has_no_leader() && matched.majority_answers(), now) {
        true => Consensus::Leaderless,
        false if matched.is_serving() => Consensus::Serving,
        false => Consensus::Unclear,
    }
}
