//! The goal of `repair`: all that is certainly broken, as far as fixing it is safe.

use super::{
    Cluster, Data, Goal, Health, ManagedBy, Member, MemberId, NodeState, Policy, Refusal, Role, Seat,
    SeatState, Task, Volume,
};

impl Goal {
    /// [`Policy::repair`] for a plain StatefulSet. The refusals say what had to be left.
    pub fn repair(cluster: &Cluster) -> (Self, Vec<Refusal>) {
        Policy::PLAIN.repair(cluster, |_| true)
    }
}

impl Policy {
    /// Removes only members that `stayed_down` vouches for. The refusals say what had to be left.
    pub fn repair(&self, cluster: &Cluster, stayed_down: impl Fn(MemberId) -> bool) -> (Goal, Vec<Refusal>) {
        let repair = Repair { cluster, policy: self };
        let members = || cluster.members.iter();
        let doomed: Vec<_> =
            members().filter(|it| stayed_down(it.id) && repair.is_beyond_help(it)).map(|it| it.id).collect();
        let prunes = doomed.iter().copied().map(Task::Prune);
        let promotions = members().filter(|it| repair.awaits_promotion(it)).map(|it| Task::Promote(it.id));
        let vacated = |seat: &&Seat| seat.member.is_none_or(|id| doomed.contains(&id));
        let vacancies = cluster.seats.iter().filter(vacated).filter_map(|seat| repair.for_vacant(seat));

        let (mut goal, mut left) = (Goal::default(), Vec::new());
        for task in prunes.chain(promotions).chain(vacancies) {
            goal.tasks.push(task);
            if let Err(refusal) = goal.plan(cluster) {
                goal.tasks.pop();
                left.push(refusal);
            }
        }
        goal.tasks.push(Task::RestoreTemplate);
        (goal, left)
    }
}

impl Cluster {
    /// The seats beyond the replicas on which a former member has left a volume.
    #[doc(hidden)]
    pub fn leftovers(&self) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(|seat| {
            seat.state == SeatState::Closed && seat.member.is_none() && seat.volume == Volume::Stale
        })
    }
}

struct Repair<'a> {
    cluster: &'a Cluster,
    policy: &'a Policy,
}

impl Repair<'_> {
    /// Whether a member is down and will not come back by itself.
    fn is_beyond_help(&self, member: &Member) -> bool {
        if member.health != Health::Down {
            return false;
        }
        let may_be_joining = |seat: &Seat| {
            let is_awaited = self.is_owners_learner(member) && seat.state == SeatState::Open;
            seat.member.is_none() && (seat.young || is_awaited || self.is_left_to_product(seat))
        };
        match self.cluster.seat_of(member.id) {
            // A member that has not started shows no name, so its new host may be there unmatched.
            None => !self.cluster.seats.iter().any(may_be_joining),
            Some(seat) if seat.state != SeatState::Open => seat.state == SeatState::Closed,
            Some(seat) if self.is_left_to_product(seat) => false,
            Some(seat) if !member.votes() && !self.is_owners_learner(member) => !seat.young,
            Some(seat) if seat.position.is_some() => member.data == Data::Empty,
            Some(seat) => !seat.young && matches!(seat.node, Some(NodeState::Dead | NodeState::Missing)),
        }
    }

    fn awaits_promotion(&self, member: &Member) -> bool {
        // kubeadm promotes its own learners, given time. Nothing promotes a plain StatefulSet's.
        let left_to_us =
            |seat: &Seat| !self.is_left_to_product(seat) && (seat.position.is_some() || !seat.young);
        matches!(member.role, Role::Learner { caught_up: true, .. })
            && member.is_dependable()
            && self.cluster.seat_of(member.id).is_some_and(left_to_us)
    }

    fn for_vacant(&self, seat: &Seat) -> Option<Task> {
        match seat.node {
            _ if self.is_left_to_product(seat) => None,
            // Its entrypoint may be adding it this moment.
            None if self.policy.joins_members && seat.young => None,
            Some(NodeState::NotReady | NodeState::Dead) if !seat.young => {
                Some(Task::DeleteNode(seat.name.clone()))
            }
            None if seat.position.is_some() && seat.state == SeatState::Open => {
                Some(Task::Join(seat.name.clone()))
            }
            _ => None,
        }
    }

    /// However slow its join, the controller is at work on it for as long as its Machine is wanted.
    fn is_owners_learner(&self, member: &Member) -> bool {
        !member.votes() && self.policy.members == ManagedBy::Owner
    }

    fn is_left_to_product(&self, seat: &Seat) -> bool {
        seat.state == SeatState::Open
            && matches!(self.policy.members, ManagedBy::Product { .. } | ManagedBy::Unknown)
    }
}
