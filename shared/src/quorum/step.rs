//! The next thing to do for a goal. It depends on the observed cluster alone, which is what makes commands resumable.

use super::{
    Change, Cluster, Goal, Health, Member, MemberId, NodeState, Refusal, Seat, SeatState, Task, Volume, judge,
};

/// Strings name seats.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    MoveLeader(Who),
    Remove(Who),
    AddLearner(String),
    /// Have the seat's learner start for the first time, and open the seat.
    Invite(String),
    Promote(Who),
    /// Raise replicas for a member that is still listed and still has its data.
    Reopen(String),
    Close(String),
    Wipe(String),
    /// Take away all that a join has left on the StatefulSet, its Pods, PVCs and Service.
    RestoreTemplate,
    Retire(String),
    DeleteMachine(String),
    DeleteNode(String),
    MarkMachine(String),
    Resize(usize),
    Wait(Awaited),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Awaited {
    CatchUp(Who),
    Health(Who),
    Wipe(String),
    /// The seat's old Pod has yet to go.
    Closing(String),
    /// The owner has yet to remove this member.
    Removal(Who),
    Voters(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Who {
    pub id: MemberId,
    pub name: String,
}

impl From<&Member> for Who {
    fn from(member: &Member) -> Self {
        Self { id: member.id, name: member.name.clone() }
    }
}

type Next = Result<Option<Step>, Refusal>;

impl Goal {
    /// `None` once the goal holds.
    #[doc(hidden)]
    pub fn next_step(&self, cluster: &Cluster) -> Next {
        let planner = Planner { cluster, goal: self };
        let mut steps = self.tasks.iter().filter_map(|task| planner.step_for(task).transpose());
        match steps.next().transpose()? {
            // No member can be healthy until enough of the others are back too.
            Some(wait @ Step::Wait(Awaited::Health(_))) if !cluster.has_quorum() => {
                Ok(steps.flatten().find(|step| matches!(step, Step::Reopen(_))).or(Some(wait)))
            }
            step => Ok(step),
        }
    }
}

impl Step {
    /// What must be judged and reserved before this step is taken.
    pub fn change(&self, cluster: &Cluster) -> Option<Change> {
        let member_on = |seat: &str| cluster.seat(seat)?.member;
        // Every step is named, so that a new one does not compile until someone has said what it risks.
        match self {
            Self::Remove(who) => Some(Change::Remove(who.id)),
            Self::Promote(who) => Some(Change::Promote(who.id)),
            Self::Retire(seat) | Self::DeleteNode(seat) => member_on(seat).map(Change::Retire),
            Self::Wipe(seat) | Self::DeleteMachine(seat) => member_on(seat).map(Change::Destroy),
            Self::Close(seat) => {
                let members: Vec<_> = cluster.dropped_with(cluster.seat(seat)?).collect();
                (!members.is_empty()).then_some(Change::Drop { members, erases: true })
            }
            // These stop no voter, and erase nothing.
            Self::MoveLeader(_)
            | Self::AddLearner(_)
            | Self::Invite(_)
            | Self::Reopen(_)
            | Self::RestoreTemplate
            | Self::MarkMachine(_)
            | Self::Wait(_) => None,
            // The owner picks who goes, and the webhook judges each of its requests.
            Self::Resize(_) => None,
        }
    }
}

impl Cluster {
    /// The voter to hand leadership to: the first that is dependable and that `staying` accepts.
    pub fn successor(&self, staying: impl Fn(&Member) -> bool) -> Result<&Member, Refusal> {
        let candidates =
            self.voters().filter(|voter| !voter.leader && voter.is_dependable() && staying(voter));
        // A StatefulSet shrinks from the top, so its lowest ordinal stays the longest.
        let position = |voter: &&Member| self.seat_of(voter.id).and_then(|seat| seat.position);
        candidates.min_by_key(position).ok_or(Refusal::NoSuccessor)
    }

    /// etcd makes the same two checks. Making them here refuses a plan before its first write.
    #[doc(hidden)]
    pub fn check_room_for_a_learner(&self) -> Result<(), Refusal> {
        if !self.has_quorum() {
            return Err(Refusal::NoQuorum);
        }
        if let Some(learner) = self.members.iter().find(|member| !member.votes()) {
            return Err(Refusal::OtherLearner(learner.name.clone()));
        }
        match self.voters().find(|voter| voter.health != Health::Healthy) {
            Some(voter) => Err(Refusal::UnhealthyVoter(voter.name.clone())),
            None => Ok(()),
        }
    }

    /// The members whose Pods go if the replicas are lowered past `seat`.
    fn dropped_with(&self, seat: &Seat) -> impl Iterator<Item = MemberId> {
        let dropped =
            self.seats.iter().filter(|it| it.state == SeatState::Open && it.position >= seat.position);
        dropped.filter_map(|seat| seat.member)
    }
}

struct Planner<'a> {
    cluster: &'a Cluster,
    goal: &'a Goal,
}

impl Planner<'_> {
    fn step_for(&self, task: &Task) -> Next {
        let cluster = self.cluster;
        let vacant = |name: &str| cluster.seat(name).filter(|seat| seat.member.is_none());
        let open = |seat: &&Seat| seat.state == SeatState::Open;
        match task {
            Task::Remove(id) => self.remove(cluster.member(*id)),
            Task::Prune(id) => {
                self.remove(cluster.member(*id).filter(|member| member.health == Health::Down))
            }
            Task::Promote(id) => cluster.member(*id).map_or(Ok(None), |member| self.promote(member)),
            Task::Join(name) => cluster.seat(name).map_or(Ok(None), |seat| self.join(seat)),
            Task::Close(name) => {
                self.close(cluster.seat(name).filter(open).filter(|seat| seat.position.is_some()))
            }
            Task::Wipe(name) => Ok(vacant(name).and_then(wipe)),
            Task::RestoreTemplate => Ok(cluster.template_borrowed.then_some(Step::RestoreTemplate)),
            Task::Retire(name) => cluster.seat(name).map_or(Ok(None), |seat| self.retire(seat)),
            Task::DeleteMachine(name) => {
                Ok(vacant(name).filter(open).map(|_| Step::DeleteMachine(name.clone())))
            }
            Task::DeleteNode(name) => Ok(vacant(name)
                .filter(|seat| matches!(seat.node, Some(NodeState::NotReady | NodeState::Dead)))
                .map(|_| Step::DeleteNode(name.clone()))),
            Task::MarkMachine(name) => {
                Ok(cluster.seat(name).filter(|seat| !seat.marked).map(|_| Step::MarkMachine(name.clone())))
            }
            Task::Resize(size) => self.resize(*size),
            Task::Follow { voters, existing } => {
                let settled = |member: &Member| {
                    member.votes() && (member.health == Health::Healthy || existing.contains(&member.id))
                };
                let reached = cluster.members.len() == *voters && cluster.members.iter().all(settled);
                Ok((!reached).then_some(Step::Wait(Awaited::Voters(*voters))))
            }
        }
    }

    fn remove(&self, member: Option<&Member>) -> Next {
        let Some(member) = member else { return Ok(None) };
        judge(self.cluster, &Change::Remove(member.id))?;
        self.after_handover(member, Step::Remove(member.into()))
    }

    fn retire(&self, seat: &Seat) -> Next {
        let retire = Step::Retire(seat.name.clone());
        match (self.member_on(seat), seat.state) {
            (None, SeatState::Open) => Ok(Some(retire)),
            (None, _) => Ok(None),
            (Some(member), SeatState::Open) => {
                judge(self.cluster, &Change::Retire(member.id))?;
                self.after_handover(member, retire)
            }
            (Some(member), _) => Ok(Some(Step::Wait(Awaited::Removal(member.into())))),
        }
    }

    /// A leader that is removed stalls every write for an election. One that hands over first does not.
    fn after_handover(&self, member: &Member, step: Step) -> Next {
        if !member.leader {
            return Ok(Some(step));
        }
        let staying = self.cluster.successor(|voter| !self.goal.removes(voter.id));
        let successor = staying.or_else(|_| self.cluster.successor(|_| true))?;
        Ok(Some(Step::MoveLeader(successor.into())))
    }

    fn close(&self, seat: Option<&Seat>) -> Next {
        let Some(seat) = seat else { return Ok(None) };
        // The goal has removed these seats' members, so any that is here now has joined since.
        match self.cluster.dropped_with(seat).find_map(|id| self.cluster.member(id)) {
            Some(member) => self.remove(Some(member)),
            None => Ok(Some(Step::Close(seat.name.clone()))),
        }
    }

    fn join(&self, seat: &Seat) -> Next {
        let name = seat.name.clone();
        let member = self.member_on(seat);
        if let Some(voter) = member.filter(|member| member.votes()) {
            return Ok(match seat.state {
                SeatState::Open => {
                    (voter.health != Health::Healthy).then(|| Step::Wait(Awaited::Health(voter.into())))
                }
                _ => Some(Step::Reopen(name)),
            });
        }
        if member.is_none() {
            self.cluster.check_room_for_a_learner()?;
        }
        match (wipe(seat), member) {
            (Some(step), _) => Ok(Some(step)),
            (None, _) if seat.state == SeatState::Closing => Ok(Some(Step::Wait(Awaited::Closing(name)))),
            (None, None) => Ok(Some(Step::AddLearner(name))),
            (None, Some(learner)) if !seat.invited && learner.health != Health::Healthy => {
                Ok(Some(Step::Invite(name)))
            }
            (None, Some(learner)) => self.promote(learner),
        }
    }

    fn promote(&self, member: &Member) -> Next {
        match judge(self.cluster, &Change::Promote(member.id)) {
            Ok(_) if member.votes() => Ok(None),
            Ok(_) => Ok(Some(Step::Promote(member.into()))),
            Err(Refusal::LearnerNotReady(_)) => Ok(Some(Step::Wait(Awaited::CatchUp(member.into())))),
            Err(refusal) => Err(refusal),
        }
    }

    /// The owner picks who goes. We ask only that some order of removals be safe; the webhook judges each one.
    fn resize(&self, size: usize) -> Next {
        if self.cluster.owner_size == Some(size) {
            return Ok(None);
        }
        if size > 0 && !self.cluster.has_quorum() {
            return Err(Refusal::NoQuorum);
        }
        let mut cluster = self.cluster.clone();
        while cluster.voter_count() > size {
            let Some(id) = cluster.voters().min_by_key(|voter| voter.is_dependable()).map(|voter| voter.id)
            else {
                break;
            };
            judge(&cluster, &Change::Remove(id))?;
            cluster.members.retain(|member| member.id != id);
        }
        Ok(Some(Step::Resize(size)))
    }

    fn member_on(&self, seat: &Seat) -> Option<&Member> {
        self.cluster.member(seat.member?)
    }
}

fn wipe(seat: &Seat) -> Option<Step> {
    match seat.volume {
        Volume::Absent | Volume::Current => None,
        Volume::Stale => Some(Step::Wipe(seat.name.clone())),
        Volume::Wiping => Some(Step::Wait(Awaited::Wipe(seat.name.clone()))),
    }
}
