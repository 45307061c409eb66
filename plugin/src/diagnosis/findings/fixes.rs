//! The plugin's own commands as fixes. Each is planned as the command itself would plan it, and offered only then.

use etcd_guard_shared::quorum::{Goal, Member, Refusal, Selection, Step, Task};

use super::Finding;
use crate::diagnosis::State;
use crate::drivers::{self, wiping_flags};

impl State {
    /// What `repair` would do now.
    pub(super) fn repair_goal(&self) -> Goal {
        let (goal, _) = self.seen.topology.policy.repair(&self.seen.cluster, |_| true);
        self.planned(Ok(goal)).unwrap_or_default()
    }

    /// With the flag that it will ask for on the way to `goal`.
    pub(super) fn repair_command(&self, goal: &Goal) -> String {
        let steps = goal.plan(&self.seen.cluster).unwrap_or_default();
        let in_place = drivers::of(self.seen.topology.kind).wiped_in_place(&self.seen, &steps);
        let wipes = !in_place.is_empty() || steps.iter().any(|step| matches!(step, Step::Wipe(_)));
        self.name.command("repair", if wipes { wiping_flags(&self.seen) } else { "" })
    }

    pub(super) fn scale_command(&self, size: usize) -> Result<String, Refusal> {
        self.planned(self.seen.topology.policy.scale(&self.seen.cluster, size, false))?;
        Ok(self.name.command("scale", &format!("--replicas {size}")))
    }

    pub(super) fn remove_command(&self, member: &Member) -> Result<String, Refusal> {
        let selected = self.seen.select_member(member.id);
        self.planned(self.seen.topology.policy.remove(&self.seen.cluster, selected, false))?;
        Ok(self.name.command("remove", &self.handle(member)))
    }

    /// `handle` names `selected` on the command line.
    pub(super) fn replace_command(&self, selected: Selection, handle: &str) -> Result<String, Refusal> {
        let goal = self.planned(self.seen.topology.policy.replace(&self.seen.cluster, selected))?;
        let wipes = goal.tasks.iter().any(|task| matches!(task, Task::Join(_)));
        Ok(self
            .name
            .command("replace", &format!("{handle} {}", if wipes { wiping_flags(&self.seen) } else { "" })))
    }

    fn planned(&self, goal: Result<Goal, Refusal>) -> Result<Goal, Refusal> {
        let (goal, cluster) = (goal?, &self.seen.cluster);
        // Even what the user could name is theirs to decide while the history is contested.
        self.seen.history.may_pursue(cluster, &goal, false)?;
        goal.plan(cluster).map(|_| goal)
    }
}

impl Finding {
    /// Adds the way to swap a member for a new one. `when` starts the sentence.
    pub(in crate::diagnosis) fn or_replace(self, when: &str, state: &State, member: &Member) -> Self {
        let cluster = &state.seen.cluster;
        // Without quorum the member list cannot change, and a sole voter has no one to copy from.
        if !cluster.has_quorum() || cluster.voters().all(|voter| voter.id == member.id) {
            return self;
        }
        if let Some(way) = state.seen.topology.policy.own_way_to_replace() {
            return self.and(format!("{when}, replace it. {way}"));
        }
        // Each of these has a finding of its own.
        if member.ephemeral || state.seen.history.contest.is_some() {
            return self;
        }
        let fix = match state.replace_command(state.seen.select_member(member.id), &state.handle(member)) {
            Err(Refusal::ReplacedElsewhere(_) | Refusal::NoHostToReturnTo(_)) => {
                state.remove_command(member).map(|remove| ("remove it, and then join a new member", remove))
            }
            other => other.map(|replace| ("replace it", replace)),
        };
        match fix {
            Ok((what, command)) => self.and(format!("{when}, {what}.")).run([command]),
            Err(refusal) => self.and(format!("It cannot be replaced yet: etcd {refusal}")),
        }
    }
}
