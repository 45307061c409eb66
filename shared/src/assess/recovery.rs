//! Whether to give quorum up for lost, and go on from one copy. `tests/recovery.txt` has every case.

use super::Observation;
use crate::quorum::{Data, Member, NodeState, majority};

/// Each reads as the rest of a sentence that starts "etcd db/etcd".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoRecovery {
    #[error("has quorum, so there is nothing to recover.")]
    HasQuorum,
    #[error("can get its quorum back with no loss: {} still have their data.", .0.join(", "))]
    CanReturn(Vec<String>),
    #[error("has hosts that hold different data, and only you can say which to keep.")]
    NeedsChoice,
    #[error("has no volume left that may hold its data.")]
    NoCopy,
}

impl Observation {
    /// `is_named`: the user has named the survivor.
    pub fn may_recover(&self, is_named: bool) -> Result<(), NoRecovery> {
        if self.history.contest.is_some() {
            return if is_named { Ok(()) } else { Err(NoRecovery::NeedsChoice) };
        }
        if self.blind.is_none() && self.cluster.has_quorum() {
            return Err(NoRecovery::HasQuorum);
        }
        let returning: Vec<_> = self
            .cluster
            .voters()
            .filter(|voter| self.may_return(voter))
            .map(|voter| voter.name.clone())
            .collect();
        if returning.len() >= majority(self.cluster.voter_count()) {
            return Err(NoRecovery::CanReturn(returning));
        }
        if self.cluster.members.iter().all(|member| member.data == Data::Empty) {
            Err(NoRecovery::NoCopy)
        } else {
            Ok(())
        }
    }

    /// The highest revision that a member gives, or that the ledger has seen.
    pub fn highest_revision(&self) -> u64 {
        let own = self.members.iter().filter_map(|member| Some(member.status.as_ref()?.revision));
        let sides =
            self.history.contest.iter().flat_map(|contest| &contest.sides).filter_map(|side| side.revision);
        own.chain(sides)
            .chain(self.ledger.mark.revision)
            .chain(self.history.went_back.map(|it| it.from))
            .max()
            .unwrap_or_default()
    }

    fn may_return(&self, voter: &Member) -> bool {
        let Some(host) = self.host_of(voter.id) else { return false };
        // A volume that is bound to a node stays behind on it.
        let is_stranded = matches!(host.node_state(), Some(NodeState::Dead | NodeState::Missing))
            || (self.cluster.seat(&host.name).is_some_and(|seat| !seat.young)
                && host.pod.as_ref().is_some_and(|etcd| etcd.is_unscheduled()));
        host.seems_to_run() || (voter.data == Data::Intact && !is_stranded)
    }
}
