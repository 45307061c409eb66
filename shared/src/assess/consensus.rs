//! Whether the cluster as a whole serves. `tests/consensus.txt` has every case.

use jiff::Timestamp;

use super::{Evidence, Matched};
use crate::ledger::Ledger;
use crate::quorum::{Consensus, Health, Member, majority};

/// Also notes in `ledger` since when there has been no leader.
pub(super) fn of(matched: &Matched, members: &[Member], ledger: &mut Ledger, now: Timestamp) -> Consensus {
    let consensus = by_answers(matched, members, ledger, now);
    if consensus == Consensus::Unclear && is_stuck(matched, members) {
        Consensus::Leaderless
    } else {
        consensus
    }
}

/// Pods stay Ready through an election. So where too few are Ready for a quorum, and nothing speaks for one, there is none.
fn is_stuck(matched: &Matched, members: &[Member]) -> bool {
    let voters = || matched.members.iter().zip(members).filter(|(_, member)| member.votes());
    let is_unready =
        |it: &Evidence| it.host.is_some_and(|host| host.is_stuck) && it.self_report != Some(true);
    let others: Vec<_> =
        voters().filter(|(it, member)| member.health != Health::Down && !is_unready(it)).collect();
    matched.leader().is_none()
        && voters().any(|(it, member)| member.health != Health::Down && is_unready(it))
        && others.len() < majority(voters().count())
        && others.iter().all(|(it, _)| matched.own_status(it).is_some() || it.self_report == Some(false))
}

fn by_answers(matched: &Matched, members: &[Member], ledger: &mut Ledger, now: Timestamp) -> Consensus {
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
