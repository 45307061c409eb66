//! What a command is to achieve, as tasks that each know when they are done.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Cluster, Data, Member, MemberId, Refusal, Seat, SeatState};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Goal {
    pub tasks: Vec<Task>,
}

/// Stored in the ledger, so a variant is never renamed or given another meaning. Strings name seats.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Task {
    Remove(MemberId),
    /// Remove it only if it is still down when its turn comes.
    Prune(MemberId),
    Promote(MemberId),
    /// Have a healthy voter on the seat.
    Join(String),
    /// Lower the StatefulSet's replicas until the seat is closed.
    Close(String),
    /// Delete what a former member left on the seat.
    Wipe(String),
    RestoreTemplate,
    /// Delete a Machine whose controller removes the member.
    Retire(String),
    /// Delete a Machine that has no member.
    DeleteMachine(String),
    /// Delete a control-plane Node that is not Ready and has no member.
    DeleteNode(String),
    /// Have the owner pick this Machine when it next shrinks.
    MarkMachine(String),
    /// Write the size into the owner's object.
    Resize(usize),
    /// Wait until the owner has made it this many voters, the new ones healthy.
    Follow {
        voters: usize,
        existing: BTreeSet<MemberId>,
    },
}

impl Goal {
    /// One voter on each of a StatefulSet's first `size` seats, and no other member.
    pub fn scale(cluster: &Cluster, size: usize, delete_data: bool) -> Result<Self, Refusal> {
        if size == 0 {
            return Err(Refusal::LastMember);
        }
        let wanted = |seat: &Seat| seat.position.is_some_and(|position| position < size);
        let is_elsewhere = |seat: &Seat| seat.position.is_none() && seat.state == SeatState::Open;
        let mut tasks = Vec::new();

        // Each dead member that goes first makes room for the removal of a live one.
        for member in &cluster.members {
            let goes_first = match cluster.seat_of(member.id) {
                // It may be another StatefulSet's, and only restarting.
                None => return Err(Refusal::ForeignMember(member.name.clone())),
                // Another StatefulSet of the same etcd runs it.
                Some(seat) if is_elsewhere(seat) => false,
                // A learner on a closed seat is a join that was cut short, and has no data to lose.
                Some(seat) if wanted(seat) => {
                    seat.state != SeatState::Open && member.votes() && member.data == Data::Empty
                }
                Some(_) => !member.is_dependable(),
            };
            if goes_first {
                tasks.push(Task::Remove(member.id));
            }
        }

        let mut surplus: Vec<_> =
            cluster.seats.iter().filter(|seat| !wanted(seat) && !is_elsewhere(seat)).collect();
        surplus.sort_by_key(|seat| Reverse(seat.position));
        tasks.extend(surplus.iter().flat_map(|seat| vacate(seat, delete_data)));

        let lacks_voter = |seat: &Seat| {
            seat.state != SeatState::Open
                || !seat.member.and_then(|id| cluster.member(id)).is_some_and(Member::votes)
        };
        let joins = cluster.seats.iter().filter(|seat| wanted(seat) && lacks_voter(seat));
        tasks.extend(joins.map(|seat| Task::Join(seat.name.clone())));
        tasks.push(Task::RestoreTemplate);
        Ok(Self { tasks })
    }

    /// Takes a StatefulSet's top seat away, with its member.
    pub fn vacate(cluster: &Cluster, seat: &Seat, delete_data: bool) -> Result<Self, Refusal> {
        let holds_it_open = |other: &Seat| other.state == SeatState::Open && other.position > seat.position;
        if seat.state == SeatState::Open && cluster.seats.iter().any(holds_it_open) {
            return Err(Refusal::NotTopOrdinal(seat.name.clone()));
        }
        if seat.state == SeatState::Open && seat.position == Some(0) {
            return Err(Refusal::LastMember);
        }
        Ok(Self { tasks: vacate(seat, delete_data) })
    }

    /// A new member, with a new ID and an empty volume, on a StatefulSet's seat.
    pub fn replace(seat: &Seat) -> Self {
        let rejoin = [Task::Join(seat.name.clone()), Task::RestoreTemplate];
        Self { tasks: seat.member.map(Task::Remove).into_iter().chain(rejoin).collect() }
    }

    /// Has the owner's controller do the work.
    pub fn resize(cluster: &Cluster, size: usize) -> Self {
        Self { tasks: vec![Task::Resize(size), Task::follow(cluster, size)] }
    }

    /// The seats that its tasks name.
    pub fn seats(&self) -> impl Iterator<Item = &str> {
        self.tasks.iter().filter_map(|task| match task {
            Task::Join(seat) | Task::Close(seat) | Task::Wipe(seat) => Some(seat.as_str()),
            _ => None,
        })
    }

    pub(super) fn removes(&self, id: MemberId) -> bool {
        self.tasks.contains(&Task::Remove(id))
    }
}

impl Task {
    pub fn follow(cluster: &Cluster, voters: usize) -> Self {
        Self::Follow { voters, existing: cluster.voters().map(|voter| voter.id).collect() }
    }
}

fn vacate(seat: &Seat, delete_data: bool) -> Vec<Task> {
    let wipe = delete_data.then(|| Task::Wipe(seat.name.clone()));
    seat.member.map(Task::Remove).into_iter().chain([Task::Close(seat.name.clone())]).chain(wipe).collect()
}
