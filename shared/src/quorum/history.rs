//! Quorum is not enough: it must be a quorum of the same data.
//!
//! etcd derives its IDs from the peer URLs and the token, so Pods that bootstrap a second time repeat them, and
//! look like the first cluster. [`judge`] counts members. These rules come on top of it.

use super::{Caution, Change, Cluster, Goal, Health, MemberId, Refusal, Start, Task, judge, starts};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub contest: Option<Contest>,
    /// Every host serves one history, at a lower revision than the ledger has seen, as after a restore.
    pub went_back: Option<WentBack>,
    /// For each wanted ordinal of a StatefulSet.
    pub starts: Vec<Start>,
}

/// The hosts do not all hold the same data. A majority proves nothing here: it may be the empty side.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contest {
    pub sign: Sign,
    pub sides: Vec<Side>,
    /// The seats that differ from a majority of the voters.
    pub minority: Vec<String>,
    /// Whether that majority is no less advanced, and on volumes that have held the history all along.
    pub majority_is_known: bool,
    /// The seats whose volumes may hold data.
    pub protected: Vec<String>,
}

/// None is a sign that a busy, healthy etcd gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    SeveralClusters,
    SeveralUnderOneId,
    /// A linearizable read was below the revision that another host had before it began.
    RevisionsDiffer,
    /// Those that serve are below this revision, which the ledger has seen, and another volume remains.
    BelowMark(u64),
    CorruptAlarm,
    /// A majority runs on newer or emptied volumes, and did not join the member that has an older one.
    NewerMajority,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Side {
    pub seats: Vec<String>,
    /// `None` if it does not answer.
    pub revision: Option<u64>,
    /// The ID of the cluster for which it serves reads, if it has a quorum of its own.
    pub cluster: Option<MemberId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WentBack {
    pub from: u64,
    pub to: u64,
}

impl History {
    /// All the rules on one change, for the plugin and the webhook alike.
    pub fn judge(&self, cluster: &Cluster, change: &Change) -> Result<Option<Caution>, Refusal> {
        let seats = change.members().iter().filter_map(|id| cluster.seat_of(*id));
        let seats: Vec<_> = seats.map(|seat| seat.name.as_str()).collect();
        let (stops, erases) = match change {
            Change::Stop(_) | Change::Drop { erases: false, .. } => (true, false),
            Change::Erase(_) => (false, true),
            Change::Destroy(_) | Change::Drop { erases: true, .. } => (true, true),
            Change::Remove(_) | Change::Retire(_) => {
                self.may_take_out(&seats)?;
                return judge(cluster, change);
            }
            Change::Promote(_) => (false, false),
        };
        if erases {
            seats.iter().try_for_each(|seat| self.may_erase(seat))?;
        }
        let caution = judge(cluster, change)?;
        if erases && !matches!(change, Change::Drop { .. }) {
            starts::judge_erase(cluster, &self.starts, &seats)?;
        }
        if stops {
            starts::judge_stop(cluster, &self.starts, &seats)?;
        }
        if let Change::Stop(id) | Change::Destroy(id) = change
            && cluster.member(*id).is_some_and(|member| member.votes() && member.health == Health::Healthy)
        {
            starts::judge_return(&self.starts, &seats)?;
        }
        Ok(caution)
    }

    /// An edit of the StatefulSet, after which its ordinals would start as in `after`.
    pub fn judge_edit(&self, cluster: &Cluster, after: &[Start]) -> Result<(), Refusal> {
        starts::judge_edit(cluster, &self.starts, after)
    }

    /// For any seat, with a member or without.
    pub fn may_erase(&self, seat: &str) -> Result<(), Refusal> {
        match &self.contest {
            Some(contest) if contest.protected.iter().any(|it| it == seat) => Err(Refusal::Contested),
            _ => Ok(()),
        }
    }

    /// While the history is contested, only a command that names its member may run, and only on the odd ones.
    pub fn may_pursue(&self, cluster: &Cluster, goal: &Goal, by_name: bool) -> Result<(), Refusal> {
        let Some(contest) = &self.contest else { return Ok(()) };
        let is_allowed = |task: &Task| match task {
            Task::RestoreTemplate | Task::Follow { .. } | Task::MarkMachine(_) => true,
            Task::Remove(id) => {
                cluster.member(*id).is_none()
                    || cluster.seat_of(*id).is_some_and(|it| contest.is_odd(&it.name))
            }
            Task::Join(seat)
            | Task::Close(seat)
            | Task::Wipe(seat)
            | Task::Retire(seat)
            | Task::DeleteMachine(seat) => contest.is_odd(seat),
            Task::Prune(_) | Task::Promote(_) | Task::DeleteNode(_) | Task::Resize(_) => false,
        };
        if by_name && goal.tasks.iter().all(is_allowed) { Ok(()) } else { Err(Refusal::Contested) }
    }

    /// Once a member is out, nothing shows any more that its volume was another side.
    fn may_take_out(&self, seats: &[&str]) -> Result<(), Refusal> {
        match &self.contest {
            Some(contest) if seats.is_empty() || !seats.iter().all(|seat| contest.is_odd(seat)) => {
                Err(Refusal::Contested)
            }
            _ => Ok(()),
        }
    }
}

impl Contest {
    /// Whether this seat's data may be given up, if the user names it.
    pub fn is_odd(&self, seat: &str) -> bool {
        self.majority_is_known && self.minority.iter().any(|it| it == seat)
    }
}
