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
        return if ready >= majority(voters().count()) { Consensus::Serving } else { Consensus::Unclear };
    }
    let answering = || matched.members.iter().filter(|member| matched.own_status(member).is_some());
    let serving = answering().any(|member| member.probe.is_some_and(|probe| probe.read.is_ok()));
    let leaderless = !serving && answering().next().is_some() && matched.leader().is_none();
    match ledger.note_leader(leaderless, now) {
        true => Consensus::Leaderless,
        false if serving => Consensus::Serving,
        false => Consensus::Unclear,
    }
}
