//! Whether one change is safe.

use std::fmt;

use super::{Change, Cluster, Data, Health, Member, MemberId, Refusal, Role, Tally, majority};

/// A change that is safe for quorum, but has a cost. Reads as the rest of a sentence, like [`Refusal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Caution {
    SoleMemberRestarts,
    LeavesMembersListed { members: usize, tolerance: usize },
}

/// Whether quorum and enough copies of the data remain.
pub fn judge(cluster: &Cluster, change: &Change) -> Result<Option<Caution>, Refusal> {
    let caution = judge_as_listed(cluster, change)?;
    // A promotion in flight may land before this change or after it, so the change must survive both.
    if let Some(promoted) = with_promotions_landed(cluster, change) {
        judge_as_listed(&promoted, change)?;
    }
    Ok(caution)
}

/// For members that each leave the list before they stop.
pub(crate) fn judge_departures(cluster: &Cluster, members: &[MemberId]) -> Result<(), Refusal> {
    let mut cluster = cluster.clone();
    members.iter().try_for_each(|id| {
        judge(&cluster, &Change::Remove(*id))?;
        cluster.members.retain(|member| member.id != *id);
        Ok(())
    })
}

fn judge_as_listed(cluster: &Cluster, change: &Change) -> Result<Option<Caution>, Refusal> {
    let split = Split::new(cluster, change.members());
    match change {
        Change::Promote(id) => promote(cluster, *id).map(|()| None),
        Change::Remove(_) if !cluster.has_quorum() && split.touched.len() < split.voters => {
            Err(Refusal::NoQuorum)
        }
        _ if split.touched.is_empty() => Ok(None),
        Change::Stop(_) => split.stop(),
        Change::Erase(_) => split.erase().and_then(|()| split.can_be_replaced()).map(|()| None),
        Change::Destroy(_) => split.destroy().map(|()| None),
        Change::Drop { erases, .. } => split.drop_hosts(*erases).map(Some),
        Change::Remove(_) => split.remove().map(|()| None),
        Change::Retire(_) => split.retire().map(|()| None),
    }
}

fn with_promotions_landed(cluster: &Cluster, change: &Change) -> Option<Cluster> {
    let lands = |member: &Member| {
        matches!(member.role, Role::Learner { promoting: true, .. }) && *change != Change::Promote(member.id)
    };
    cluster.members.iter().any(lands).then(|| {
        let mut promoted = cluster.clone();
        promoted
            .members
            .iter_mut()
            .filter(|member| lands(member))
            .for_each(|member| member.role = Role::Voter);
        promoted
    })
}

fn promote(cluster: &Cluster, id: MemberId) -> Result<(), Refusal> {
    let Some(learner) = cluster.member(id).filter(|member| !member.votes()) else { return Ok(()) };
    if !cluster.has_quorum() {
        return Err(Refusal::NoQuorum);
    }
    let caught_up = matches!(learner.role, Role::Learner { caught_up: true, .. });
    if !(caught_up && learner.is_dependable() && learner.data == Data::Intact) {
        return Err(Refusal::LearnerNotReady(learner.name.clone()));
    }
    let dependable = cluster.voters().filter(|voter| voter.is_dependable()).count();
    at_least_a_majority(dependable + 1, cluster.voter_count() + 1).map_err(Refusal::LosesQuorum)
}

/// The voters that a change touches, against those it leaves alone.
struct Split<'a> {
    cluster: &'a Cluster,
    touched: Vec<&'a Member>,
    voters: usize,
    dependable_others: usize,
    intact_others: usize,
    /// No other is known to hold the data, even for now.
    is_only_copy: bool,
}

impl<'a> Split<'a> {
    fn new(cluster: &'a Cluster, ids: &[MemberId]) -> Self {
        let (touched, others): (Vec<_>, Vec<_>) = cluster.voters().partition(|voter| ids.contains(&voter.id));
        Self {
            cluster,
            voters: touched.len() + others.len(),
            dependable_others: others.iter().filter(|other| other.is_dependable()).count(),
            intact_others: others.iter().filter(|other| other.data == Data::Intact).count(),
            is_only_copy: others.iter().all(|other| matches!(other.data, Data::Empty | Data::Unverified)),
            touched,
        }
    }

    fn stop(&self) -> Result<Option<Caution>, Refusal> {
        if self.is_only_copy && self.all(|voter| matches!(voter.data, Data::Going | Data::Reserved)) {
            // Only the running Pod keeps that volume from being deleted.
            return Err(Refusal::LastCopy);
        }
        if self.all_down() || self.cluster.has_lost_quorum() {
            return Ok(None);
        }
        if self.voters == 1 {
            return Ok(Some(Caution::SoleMemberRestarts));
        }
        self.others_hold_quorum_of(self.voters).map(|()| None)
    }

    fn erase(&self) -> Result<(), Refusal> {
        self.others_hold_the_data_of(self.voters)
    }

    /// Without quorum no member can join, so each volume that goes is a voter less to win it back with.
    fn can_be_replaced(&self) -> Result<(), Refusal> {
        let loses_nothing = self.all(|voter| matches!(voter.data, Data::Empty | Data::Going));
        if loses_nothing || !self.cluster.has_lost_quorum() { Ok(()) } else { Err(Refusal::NeedsEveryCopy) }
    }

    fn destroy(&self) -> Result<(), Refusal> {
        // A Pod on an emptyDir comes back, empty. Any other host that is destroyed does not come back.
        if self.voters == 1 && !self.all(|voter| voter.ephemeral) {
            return Err(Refusal::LastMember);
        }
        // The loss that cannot be undone is the one to name.
        if self.intact_others == 0 {
            self.erase()?;
        }
        self.stop()?;
        self.erase()
    }

    fn drop_hosts(&self, erases: bool) -> Result<Caution, Refusal> {
        if self.touched.len() == self.voters {
            return Err(Refusal::LastMember);
        }
        // Without quorum, a member that is down is one that has to come back.
        if !(self.all_down() && self.cluster.has_quorum()) {
            self.others_hold_quorum_of(self.voters)?;
        }
        if erases {
            self.erase()?;
        }
        Ok(Caution::LeavesMembersListed {
            members: self.touched.len(),
            tolerance: self.dependable_others.saturating_sub(majority(self.voters)),
        })
    }

    fn remove(&self) -> Result<(), Refusal> {
        if self.voters == 1 {
            return Err(Refusal::LastMember);
        }
        self.others_hold_quorum_of(self.voters - 1)?;
        self.others_hold_the_data_of(self.voters - 1)
    }

    fn retire(&self) -> Result<(), Refusal> {
        if self.voters == 1 || self.cluster.has_quorum() {
            return self.remove();
        }
        match (self.all_down(), self.intact_others) {
            (false, _) => Err(Refusal::NoQuorum),
            (true, 0) => self.erase(),
            (true, _) => Ok(()),
        }
    }

    fn others_hold_quorum_of(&self, voters: usize) -> Result<(), Refusal> {
        at_least_a_majority(self.dependable_others, voters).map_err(Refusal::LosesQuorum)
    }

    fn others_hold_the_data_of(&self, voters: usize) -> Result<(), Refusal> {
        if self.all(|voter| matches!(voter.data, Data::Empty | Data::Going)) {
            return Ok(());
        }
        at_least_a_majority(self.intact_others, voters).map_err(|tally| match tally.remaining {
            0 => Refusal::LastCopy,
            _ => Refusal::TooFewCopies(tally),
        })
    }

    fn all_down(&self) -> bool {
        self.all(|voter| voter.health == Health::Down)
    }

    fn all(&self, holds: impl Fn(&Member) -> bool) -> bool {
        self.touched.iter().all(|voter| holds(voter))
    }
}

fn at_least_a_majority(remaining: usize, voters: usize) -> Result<(), Tally> {
    let needed = majority(voters);
    if remaining >= needed { Ok(()) } else { Err(Tally { remaining, voters, needed }) }
}

impl fmt::Display for Caution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::SoleMemberRestarts => f.write_str("has one member, and is unavailable while it restarts."),
            Self::LeavesMembersListed { members, tolerance } => {
                let gone = if members == 1 { "member that is" } else { "members that are" };
                write!(f, "would keep listing {members} {gone} gone, and ")?;
                match tolerance {
                    0 => f.write_str("the next failure would be an outage."),
                    _ => write!(f, "could then lose only {tolerance} more."),
                }
            }
        }
    }
}
