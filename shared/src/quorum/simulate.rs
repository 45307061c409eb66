//! A whole plan, found by running [`Goal::next_step`] on a cluster in which every step succeeds.

use super::{
    Awaited, Cluster, Data, Goal, Health, Member, MemberId, NodeState, Refusal, Role, Seat, SeatState, Step,
    Volume,
};
use crate::MOST_MEMBERS;

/// Several times what the longest goal over the largest cluster takes. It only ensures that the loop ends.
const MOST_STEPS: usize = 1024;

impl Goal {
    /// Every step to the goal, or the first refusal on the way.
    #[doc(hidden)]
    pub fn plan(&self, cluster: &Cluster) -> Result<Vec<Step>, Refusal> {
        cluster.simulate(|cluster| self.next_step(cluster))
    }
}

impl Cluster {
    pub(crate) fn simulate(
        &self,
        next: impl Fn(&Self) -> Result<Option<Step>, Refusal>,
    ) -> Result<Vec<Step>, Refusal> {
        let (mut cluster, mut steps) = (self.clone(), Vec::new());
        while let Some(step) = next(&cluster)?.filter(|_| steps.len() < MOST_STEPS) {
            cluster.apply(&step);
            steps.push(step);
        }
        Ok(steps)
    }

    pub(super) fn apply(&mut self, step: &Step) {
        match step {
            Step::MoveLeader(to) => {
                self.members.iter_mut().for_each(|member| member.leader = member.id == to.id)
            }
            Step::Remove(who) | Step::Wait(Awaited::Removal(who)) => self.unlist(who.id),
            Step::AddLearner(name) => {
                let id = self.list(name, Role::Learner { caught_up: false, promoting: false }, Health::Down);
                self.edit_seat(name, |seat| (seat.member, seat.invited) = (Some(id), false));
            }
            Step::Invite(name) => {
                self.template_borrowed = true;
                self.edit_seat(name, |seat| (seat.state, seat.invited) = (SeatState::Open, true));
            }
            Step::Promote(who) => self.edit_member(who.id, |member| member.role = Role::Voter),
            Step::Reopen(name) => self.edit_seat(name, |seat| seat.state = SeatState::Open),
            Step::Close(name) | Step::Wait(Awaited::Closing(name)) => {
                self.edit_seat(name, |seat| seat.state = SeatState::Closed)
            }
            Step::Wipe(name) | Step::Wait(Awaited::Wipe(name)) => {
                self.edit_seat(name, |seat| seat.volume = Volume::Absent)
            }
            Step::RestoreTemplate => self.template_borrowed = false,
            Step::Retire(name) | Step::DeleteMachine(name) => {
                self.edit_seat(name, |seat| seat.state = SeatState::Closing)
            }
            Step::DeleteNode(name) => self.edit_seat(name, |seat| seat.node = Some(NodeState::Missing)),
            Step::MarkMachine(name) => self.edit_seat(name, |seat| seat.marked = true),
            Step::Resize(size) => self.owner_size = Some(*size),
            Step::Wait(Awaited::CatchUp(who) | Awaited::Health(who)) => self.edit_member(who.id, come_up),
            Step::Wait(Awaited::Voters(size)) => {
                self.members.truncate(*size);
                // A recorded goal comes from the Lease, which tenants can write.
                while self.members.len() < MOST_MEMBERS.min(*size) {
                    self.list("", Role::Voter, Health::Healthy);
                }
                self.members
                    .iter_mut()
                    .for_each(|member| (member.role, member.health) = (Role::Voter, Health::Healthy));
            }
        }
    }

    fn list(&mut self, name: &str, role: Role, health: Health) -> MemberId {
        // etcd's IDs are hashes, so the very top of the range is as good as never taken.
        let id =
            (0..=u64::MAX).rev().map(MemberId).find(|id| self.member(*id).is_none()).unwrap_or(MemberId(0));
        let name = name.to_owned();
        let (leader, leaving, ephemeral) = (false, false, false);
        self.members.push(Member { id, name, role, leader, health, leaving, data: Data::Empty, ephemeral });
        id
    }

    fn unlist(&mut self, id: MemberId) {
        self.members.retain(|member| member.id != id);
        for seat in self.seats.iter_mut().filter(|seat| seat.member == Some(id)) {
            seat.member = None;
            if seat.volume == Volume::Current {
                seat.volume = Volume::Stale;
            }
        }
    }

    fn edit_seat(&mut self, name: &str, edit: impl FnMut(&mut Seat)) {
        self.seats.iter_mut().filter(|seat| seat.name == name).for_each(edit);
    }

    fn edit_member(&mut self, id: MemberId, edit: impl FnMut(&mut Member)) {
        self.members.iter_mut().filter(|member| member.id == id).for_each(edit);
    }
}

fn come_up(member: &mut Member) {
    (member.health, member.leaving, member.data) = (Health::Healthy, false, Data::Intact);
    if let Role::Learner { caught_up, .. } = &mut member.role {
        *caught_up = true;
    }
}
