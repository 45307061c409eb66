//! Plans for a caller that joins members by editing the template.

use crate::quorum::{Cluster, Goal, Refusal, SeatState, Step, Task, Volume};

/// `None` once the goal holds.
pub fn next_step(cluster: &Cluster, goal: &Goal) -> Result<Option<Step>, Refusal> {
    let mut cluster = cluster.clone();
    // An open seat gets a new Pod the moment it is wiped, so there the template must be right first.
    for seat in cluster.seats.iter_mut().filter(|seat| goal.tasks.contains(&Task::Join(seat.name.clone()))) {
        if seat.state == SeatState::Open && !(seat.member.is_some() && seat.invited) {
            seat.volume = Volume::Absent;
        }
    }
    goal.next_step(&cluster)
}

/// Every step to the goal, or the first refusal on the way.
pub fn plan(cluster: &Cluster, goal: &Goal) -> Result<Vec<Step>, Refusal> {
    cluster.simulate(|cluster| next_step(cluster, goal))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quorum::tests::notation;

    #[test]
    fn the_template_is_right_before_an_open_seat_is_wiped() {
        let cluster = notation::cluster("up down up");
        let steps = plan(&cluster, &Goal::replace(&cluster.seats[1])).unwrap();
        let steps: Vec<_> = steps.iter().map(notation::step).collect();
        assert_eq!(steps.join(", "), "remove 1, add 1, invite 1, wipe 1, [1 catches up], promote 1, restore");
    }
}
