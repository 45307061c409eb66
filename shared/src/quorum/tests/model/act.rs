//! One write to Kubernetes or etcd: what it is judged as, what it does, and when it can no longer land.

use super::world::{Claim, Listing, Place, Pod, SEATS, World};
use crate::ledger::Precondition;
use crate::quorum::{Change, MemberId, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Act(pub Verb, pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Verb {
    // Requests that the webhook reviews.
    DeletePod,
    DeleteClaim,
    /// Lowers the replicas to the seat's number.
    ScaleDown,
    DeleteMachine,
    // The plugin's steps.
    Remove,
    Promote,
    AddLearner,
    Invite,
    Reopen,
    Close,
    Wipe,
    RestoreTemplate,
}

impl Act {
    /// `None` for a wait.
    pub(super) fn of(step: &Step) -> Option<Self> {
        let (verb, seat) = match step {
            Step::Remove(who) => (Verb::Remove, &who.name),
            Step::Promote(who) => (Verb::Promote, &who.name),
            Step::AddLearner(seat) => (Verb::AddLearner, seat),
            Step::Invite(seat) => (Verb::Invite, seat),
            Step::Reopen(seat) => (Verb::Reopen, seat),
            Step::Close(seat) => (Verb::Close, seat),
            Step::Wipe(seat) => (Verb::Wipe, seat),
            Step::RestoreTemplate => return Some(Self(Verb::RestoreTemplate, 0)),
            Step::Wait(_) => return None,
            other => panic!("a StatefulSet with no known leader has no use for {other:?}"),
        };
        Some(Self(verb, seat.parse().unwrap()))
    }

    /// What the webhook judges. `None` if no member is touched, which needs no reservation.
    pub(super) fn change(self, world: &World) -> Option<Change> {
        let Self(verb, seat) = self;
        match verb {
            Verb::DeletePod => world.member(seat).map(Change::Stop),
            Verb::DeleteClaim => world.member(seat).map(Change::Erase),
            Verb::DeleteMachine => world.member(seat).map(Change::Retire),
            _ => {
                let members: Vec<_> = (seat..world.replicas).filter_map(|seat| world.member(seat)).collect();
                (!members.is_empty()).then_some(Change::Drop { members, erases: false })
            }
        }
    }

    pub(super) fn precondition(self, world: &World, member: MemberId) -> Precondition {
        let seat = World::seat_of(member);
        match self.0 {
            Verb::DeletePod | Verb::ScaleDown if world.places[seat].pod != Pod::Absent => {
                World::precondition("pod", seat)
            }
            Verb::DeleteClaim | Verb::Wipe => World::precondition("claim", seat),
            Verb::DeleteMachine => World::precondition("machine", seat),
            _ => Precondition::MemberList,
        }
    }

    pub(super) fn touches(self, seat: usize) -> bool {
        if self.0 == Verb::ScaleDown { seat >= self.1 } else { seat == self.1 }
    }

    /// Whether its object is there to be changed.
    pub(super) fn applies(self, world: &World) -> bool {
        let place = &world.places[self.1];
        match self.0 {
            Verb::DeletePod => place.has_lasting_pod(),
            Verb::DeleteClaim => place.has_lasting_claim(),
            Verb::ScaleDown => self.1 < world.replicas,
            Verb::DeleteMachine => place.listing != Listing::Unlisted && !place.retiring,
            Verb::Remove => place.listing != Listing::Unlisted,
            Verb::Promote => place.listing == Listing::Learner,
            Verb::Wipe => place.claim != Claim::Absent,
            _ => true,
        }
    }

    /// An update of a StatefulSet that has changed since is reviewed again, as a new request.
    pub(super) fn conflicts(self, before: &World, after: &World) -> bool {
        self.0 == Verb::ScaleDown && (before.replicas, before.borrowed) != (after.replicas, after.borrowed)
    }

    /// Whether a Pod that it was not judged on has taken the place of one that it would stop.
    pub(super) fn is_overtaken(self, before: &World, after: &World) -> bool {
        let is_new =
            |seat: usize| before.places[seat].pod == Pod::Absent && after.places[seat].pod != Pod::Absent;
        self.0 == Verb::ScaleDown && (self.1..SEATS).any(is_new)
    }

    /// etcd's own checks are left out, so that safety does not rest on them. It still needs quorum to commit.
    pub(super) fn land(self, mut world: World) -> Option<World> {
        let Self(verb, seat) = self;
        if matches!(verb, Verb::Remove | Verb::Promote | Verb::AddLearner) && !world.has_quorum() {
            return None;
        }
        let place = &mut world.places[seat];
        if verb == Verb::Wipe && seat < world.replicas && !place.claim_terminating {
            (place.held, world.borrowed) = (true, true);
        }
        match verb {
            Verb::DeletePod => place.delete_pod(),
            // Two writes, and the plugin may be killed between them.
            Verb::Wipe if place.claim_terminating => place.delete_pod(),
            Verb::DeleteClaim | Verb::Wipe => place.delete_claim(),
            Verb::ScaleDown | Verb::Close => {
                world.replicas = world.replicas.min(seat);
                world.places[seat..].iter_mut().for_each(Place::delete_pod);
            }
            Verb::DeleteMachine => place.retiring = true,
            Verb::Remove => world.unlist(seat),
            Verb::Promote => place.listing = Listing::Voter,
            Verb::AddLearner => {
                place.listing = Listing::Learner;
                place.generation += 1;
            }
            Verb::Invite => {
                match (place.pod, place.claim) {
                    _ if place.seeded => {}
                    (Pod::Absent, Claim::Absent) if place.listing == Listing::Learner => {
                        (place.claim, place.seeded) = (Claim::Own, true)
                    }
                    // The controller's own Pod was there first.
                    _ => return None,
                }
                (place.held, world.borrowed) = (false, true);
                world.replicas = world.replicas.max(seat + 1);
            }
            Verb::Reopen => world.replicas = world.replicas.max(seat + 1),
            Verb::RestoreTemplate => {
                world.places.iter_mut().for_each(|place| place.held = false);
                world.borrowed = false;
            }
        }
        Some(world)
    }
}
