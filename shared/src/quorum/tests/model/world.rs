//! A StatefulSet and its etcd as they really are, and how an observer sees them.

use crate::ledger::Precondition;
use crate::quorum::tests::notation::{healthy_voter, open_seat};
use crate::quorum::{Cluster, Consensus, Data, Health, Member, MemberId, Role, Seat, SeatState, Volume};

pub(super) const SEATS: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct World {
    pub places: [Place; SEATS],
    pub replicas: usize,
    /// A join has left a mark.
    pub borrowed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub listing: Listing,
    /// How many members have been added here. It gives each a new ID.
    pub generation: u8,
    pub pod: Pod,
    pub claim: Claim,
    pub claim_terminating: bool,
    /// Our finalizer keeps the controller from making a Pod.
    pub held: bool,
    /// Its learner has run in a seed Pod.
    pub seeded: bool,
    /// Its Machine is being deleted, and a hook will remove the member.
    pub retiring: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Listing {
    #[default]
    Unlisted,
    Learner,
    Voter,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Pod {
    #[default]
    Absent,
    Crashed,
    Running,
    /// etcd still runs in it.
    Terminating,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Claim {
    #[default]
    Absent,
    /// It holds the listed member's data.
    Own,
    /// It was written under another ID, so etcd cannot run on it.
    Foreign,
}

impl Place {
    pub(super) fn runs(&self) -> bool {
        matches!(self.pod, Pod::Running | Pod::Terminating)
    }

    pub(super) fn has_lasting_pod(&self) -> bool {
        matches!(self.pod, Pod::Running | Pod::Crashed)
    }

    pub(super) fn has_lasting_claim(&self) -> bool {
        self.claim != Claim::Absent && !self.claim_terminating
    }

    pub(super) fn delete_pod(&mut self) {
        self.pod = if self.runs() { Pod::Terminating } else { Pod::Absent };
        self.release_claim();
    }

    pub(super) fn delete_claim(&mut self) {
        self.claim_terminating = true;
        self.release_claim();
    }

    /// A terminating PVC stays for as long as a Pod uses it.
    fn release_claim(&mut self) {
        if self.claim_terminating && self.pod == Pod::Absent {
            (self.claim, self.claim_terminating) = (Claim::Absent, false);
        }
    }
}

impl World {
    /// A letter for each voter: `u` is up, `c` has crashed and may come back, `l` has lost its data.
    pub(super) fn of(voters: &str) -> Self {
        let mut world = Self { replicas: voters.len(), ..Self::default() };
        for (place, letter) in world.places.iter_mut().zip(voters.chars()) {
            place.listing = Listing::Voter;
            place.pod = if letter == 'u' { Pod::Running } else { Pod::Crashed };
            place.claim = if letter == 'l' { Claim::Foreign } else { Claim::Own };
        }
        world
    }

    pub(super) fn member(&self, seat: usize) -> Option<MemberId> {
        let place = &self.places[seat];
        (place.listing != Listing::Unlisted).then(|| MemberId(u64::from(place.generation) << 4 | seat as u64))
    }

    pub(super) fn seat_of(id: MemberId) -> usize {
        (id.0 & 0xf) as usize
    }

    pub(super) fn voters(&self) -> impl Iterator<Item = &Place> {
        self.places.iter().filter(|place| place.listing == Listing::Voter)
    }

    pub(super) fn has_quorum(&self) -> bool {
        2 * self.voters().filter(|voter| voter.runs()).count() > self.voters().count()
    }

    pub(super) fn has_enough_copies(&self) -> bool {
        let intact = self.voters().filter(|voter| voter.claim == Claim::Own && !voter.claim_terminating);
        2 * intact.count() > self.voters().count()
    }

    /// What controllers and the kubelet do next on a seat, unasked.
    pub(super) fn drift(mut self, seat: usize) -> Option<Self> {
        let has_quorum = self.has_quorum();
        let place = &mut self.places[seat];
        match (place.pod, place.claim) {
            (Pod::Terminating, _) => {
                place.pod = Pod::Absent;
                place.release_claim();
            }
            _ if place.retiring && has_quorum => self.unlist(seat),
            _ if seat >= self.replicas || place.held => return None,
            (Pod::Absent | Pod::Crashed, Claim::Own) => place.pod = Pod::Running,
            (Pod::Absent, _) => (place.pod, place.claim) = (Pod::Crashed, Claim::Foreign),
            _ => return None,
        }
        Some(self)
    }

    pub(super) fn unlist(&mut self, seat: usize) {
        let place = &mut self.places[seat];
        (place.listing, place.retiring, place.seeded) = (Listing::Unlisted, false, false);
        if place.claim == Claim::Own {
            place.claim = Claim::Foreign;
        }
        // etcd exits when it is removed.
        place.pod = if place.has_lasting_pod() { Pod::Crashed } else { Pod::Absent };
        place.release_claim();
    }

    /// The cluster before the ledger is applied, by the same reasoning as `observe::assess`.
    pub(super) fn observe(&self) -> Cluster {
        Cluster {
            members: (0..SEATS).filter_map(|seat| self.observe_member(seat)).collect(),
            consensus: if self.has_quorum() { Consensus::Serving } else { Consensus::Unclear },
            seats: (0..SEATS).map(|seat| self.observe_seat(seat)).collect(),
            owner_size: None,
            template_borrowed: self.borrowed,
        }
    }

    fn observe_member(&self, seat: usize) -> Option<Member> {
        let (id, place) = (self.member(seat)?, &self.places[seat]);
        let role = match place.listing {
            Listing::Learner => Role::Learner { caught_up: place.runs(), promoting: false },
            _ => Role::Voter,
        };
        let health = match (place.runs(), self.has_quorum()) {
            (false, _) => Health::Down,
            (true, false) => Health::Unknown,
            (true, true) => Health::Healthy,
        };
        let data = match place.claim {
            _ if place.claim_terminating => Data::Going,
            Claim::Own => Data::Intact,
            Claim::Absent | Claim::Foreign => Data::Empty,
        };
        let leaving = place.pod == Pod::Terminating || place.retiring;
        Some(Member { role, health, data, leaving, ..healthy_voter(id, seat.to_string()) })
    }

    fn observe_seat(&self, seat: usize) -> Seat {
        let (member, place) = (self.member(seat), &self.places[seat]);
        let state = match place.pod {
            _ if seat < self.replicas => SeatState::Open,
            Pod::Absent => SeatState::Closed,
            _ => SeatState::Closing,
        };
        let volume = match place.claim {
            Claim::Absent => Volume::Absent,
            _ if place.listing == Listing::Voter || place.seeded => Volume::Current,
            _ => Volume::Stale,
        };
        let invited = state == SeatState::Open && place.seeded && !place.held;
        Seat { member, state, volume, invited, ..open_seat(seat) }
    }

    /// A UID names a kind and a seat. It can be used again, as its reservations are settled the moment it goes.
    pub(super) fn precondition(kind: &str, seat: usize) -> Precondition {
        Precondition::Object(format!("{kind} {seat}"))
    }

    pub(super) fn member_on(&self, uid: &str) -> Option<MemberId> {
        let (kind, seat) = uid.split_once(' ')?;
        let seat: usize = seat.parse().ok()?;
        let lasts = match kind {
            "pod" => self.places[seat].has_lasting_pod(),
            "claim" => self.places[seat].has_lasting_claim(),
            _ => !self.places[seat].retiring,
        };
        self.member(seat).filter(|_| lasts)
    }
}
