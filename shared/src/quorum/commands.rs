//! The goal of `scale`, `remove` and `replace` under a [`Policy`]. `status` asks here before it offers one.

use super::{
    Change, Cluster, Goal, Lifecycle, ManagedBy, Member, Policy, Refusal, Seat, SeatState, Sizing, Task,
    judge,
};

/// What a command names: a member, a seat, or one on the other.
#[derive(Clone, Copy, Debug)]
pub struct Selection<'a> {
    pub member: Option<&'a Member>,
    pub seat: Option<(&'a Seat, Lifecycle)>,
}

impl Policy {
    /// The refusal of `scale` that needs no answer from etcd.
    pub fn may_scale(&self) -> Result<(), Refusal> {
        match &self.size {
            Sizing::Refused(why) => Err(Refusal::ScaledElsewhere(why.clone())),
            Sizing::Direct | Sizing::DirectThenOwner { .. } | Sizing::Owner { .. } | Sizing::Unknown(_) => {
                Ok(())
            }
        }
    }

    /// The refusal of `replace` that needs no answer from etcd.
    pub fn may_replace(&self) -> Result<(), Refusal> {
        match self.members {
            ManagedBy::Product { .. } | ManagedBy::Admin { .. } => {
                Err(Refusal::ReplacedElsewhere(self.product))
            }
            ManagedBy::Unknown => Err(match &self.size {
                Sizing::Unknown(why) => Refusal::OwnerUnreadable(why.clone()),
                _ => Refusal::UnknownOwner,
            }),
            ManagedBy::Us | ManagedBy::Owner => Ok(()),
        }
    }

    pub fn scale(&self, cluster: &Cluster, size: usize, delete_data: bool) -> Result<Goal, Refusal> {
        self.resize(cluster, size, Goal::scale(cluster, size, delete_data))
    }

    pub fn remove(&self, cluster: &Cluster, selected: Selection, delete_data: bool) -> Result<Goal, Refusal> {
        if let Some(member) = selected.member {
            judge(cluster, &Change::Remove(member.id))?;
        }
        match selected.seat {
            Some((seat, Lifecycle::Ordinal)) => {
                let goal = Goal::vacate(cluster, seat, delete_data)?;
                match selected.size_without() {
                    Some(size) => self.resize(cluster, size, Ok(goal)),
                    None => Ok(goal),
                }
            }
            // Such a controller would replace a deleted Machine, and stall on one that has lost its member.
            Some((seat, Lifecycle::Machine { .. })) if self.removes_members => {
                Ok(Goal { tasks: vec![Task::MarkMachine(seat.name.clone())] })
            }
            Some((seat, Lifecycle::Machine { .. })) => {
                Ok(selected.unlist_then(Some(Task::DeleteMachine(seat.name.clone()))))
            }
            Some((_, Lifecycle::Manual)) | None => Ok(selected.unlist_then(None)),
        }
    }

    pub fn replace(&self, cluster: &Cluster, selected: Selection) -> Result<Goal, Refusal> {
        self.may_replace()?;
        let mut goal = match selected.seat {
            Some((seat, Lifecycle::Ordinal)) if seat.state == SeatState::Open => {
                return Ok(Goal::replace(seat));
            }
            Some((seat, Lifecycle::Machine { removes_member: true })) => {
                Goal { tasks: vec![Task::Retire(seat.name.clone())] }
            }
            Some((seat, Lifecycle::Machine { removes_member: false })) => {
                selected.unlist_then(Some(Task::DeleteMachine(seat.name.clone())))
            }
            Some((_, Lifecycle::Ordinal | Lifecycle::Manual)) | None => {
                return Err(Refusal::NoHostToReturnTo(selected.name().to_owned()));
            }
        };
        goal.tasks.push(Task::follow(cluster, cluster.owner_size.unwrap_or(cluster.voter_count())));
        Ok(goal)
    }

    /// `direct` is the goal where the work is ours.
    fn resize(&self, cluster: &Cluster, size: usize, direct: Result<Goal, Refusal>) -> Result<Goal, Refusal> {
        match &self.size {
            Sizing::Direct => direct,
            Sizing::DirectThenOwner { field } => then_owner(cluster, size, field.clone(), direct?),
            Sizing::Owner { sizes, .. } if sizes.contains(size) => Ok(Goal::resize(cluster, size)),
            Sizing::Owner { field, sizes } => {
                Err(Refusal::SizeNotAllowed { size, field: field.clone(), sizes: *sizes })
            }
            Sizing::Refused(why) => Err(Refusal::ScaledElsewhere(why.clone())),
            Sizing::Unknown(why) => Err(Refusal::OwnerUnreadable(why.clone())),
        }
    }
}

fn then_owner(cluster: &Cluster, size: usize, field: String, mut goal: Goal) -> Result<Goal, Refusal> {
    if cluster.owner_size == Some(size) {
        return Ok(goal);
    }
    if cluster.members.iter().any(|member| member.ephemeral) {
        return Err(Refusal::RolloutWipesData { size, field });
    }
    if size == 2 {
        return Err(Refusal::RolloutOfTwo { field });
    }
    goal.tasks.extend([Task::RestoreTemplate, Task::Resize(size)]);
    Ok(goal)
}

impl Selection<'_> {
    pub fn name(&self) -> &str {
        let seat = self.seat.map(|(seat, _)| seat.name.as_str());
        self.member.map(|member| member.name.as_str()).or(seat).unwrap_or_default()
    }

    /// The replicas that are left once its ordinal is dropped, if it is on one that is wanted now.
    pub fn size_without(&self) -> Option<usize> {
        self.seat.filter(|(seat, _)| seat.state == SeatState::Open)?.0.position
    }

    fn unlist_then(&self, next: Option<Task>) -> Goal {
        Goal { tasks: self.member.map(|member| Task::Remove(member.id)).into_iter().chain(next).collect() }
    }
}
