//! Whether a recorded goal still means what it meant when its command was stopped.

use super::{Cluster, Goal, SeatState, Step, Task};

impl Goal {
    /// False once the etcd has been resized under it, when finishing it would take what it never named.
    #[doc(hidden)]
    pub fn still_applies(&self, cluster: &Cluster) -> bool {
        let Ok(steps) = self.plan(cluster) else { return true };
        let mut cluster = cluster.clone();
        steps.iter().all(|step| {
            let is_meant = self.means(step, &cluster);
            cluster.apply(step);
            is_meant
        })
    }

    fn means(&self, step: &Step, cluster: &Cluster) -> bool {
        match step {
            Step::Remove(who) => self.removes(who.id) || self.tasks.contains(&Task::Prune(who.id)),
            Step::Close(name) => {
                let position = cluster.seat(name).and_then(|seat| seat.position);
                !cluster.seats.iter().any(|seat| seat.state == SeatState::Open && seat.position > position)
            }
            // With no controller to follow, the field only records the size that we have brought about.
            Step::Resize(size) => {
                cluster.voter_count() == *size
                    || self.tasks.iter().any(|task| matches!(task, Task::Follow { .. }))
            }
            _ => true,
        }
    }
}
