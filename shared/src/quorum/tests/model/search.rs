//! Visits every state that can be reached, nearest first, so that a counterexample is a shortest one.

use std::collections::HashSet;
use std::iter::successors;

use super::callers::Callers;
use super::moves::{Move, State, System};
use super::numbered::Numbered;
use super::{Scenario, recovery};
use crate::quorum::{Change, Data, Health, Member, judge};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Violation {
    QuorumLost,
    TooFewCopies,
    RepairDenied,
    DoesNotResume,
    DoesNotRecover,
}

pub(super) struct Counterexample {
    pub violation: Violation,
    pub moves: Vec<Move>,
}

/// The number of states, if all are sound.
pub(super) fn explore(scenario: Scenario) -> Result<usize, Counterexample> {
    let mut system = System { scenario, callers: Callers::new(scenario) };
    let mut checked = Checked::default();
    let mut states = Numbered::new();
    states.number(system.start());
    let mut came_from: Vec<Option<(usize, Move)>> = vec![None];

    let mut current = 0;
    while let Some(state) = states.values.get(current).cloned() {
        if let Err(violation) = checked.check(&mut system, &state) {
            let back = successors(came_from[current], |&(earlier, _)| came_from[earlier]);
            let mut moves: Vec<_> = back.map(|(_, made)| made).collect();
            moves.reverse();
            return Err(Counterexample { violation, moves });
        }
        for (made, next) in system.moves(&state) {
            if states.number(next) == came_from.len() {
                came_from.push(Some((current, made)));
            }
        }
        current += 1;
    }
    Ok(current)
}

/// Each property depends on a part of the state only, and is checked once for each value of that part.
#[derive(Default)]
struct Checked {
    worlds: HashSet<usize>,
    views: HashSet<(usize, usize)>,
    goals: HashSet<(usize, usize)>,
}

impl Checked {
    fn check(&mut self, system: &mut System, state: &State) -> Result<(), Violation> {
        let require = |holds: bool, violation| if holds { Ok(()) } else { Err(violation) };
        let world = system.callers.worlds.values[state.world];
        let is_new = self.worlds.insert(state.world);
        if is_new {
            require(world.has_quorum() || world.voters().count() == 1, Violation::QuorumLost)?;
            require(world.has_enough_copies(), Violation::TooFewCopies)?;
        }
        // A flaw is to show as lost safety, whatever else it breaks on the way.
        if system.scenario.flaw.is_some() {
            return Ok(());
        }
        if is_new {
            require(recovery::recovers(world, system.scenario.size()), Violation::DoesNotRecover)?;
        }
        if let Some(goal) = state.goal.filter(|&goal| !state.harmed && self.goals.insert((state.world, goal)))
        {
            require(recovery::resumes(world, &system.callers.goals.values[goal]), Violation::DoesNotResume)?;
        }
        if self.views.insert((state.world, state.stored)) {
            let cluster = &system.callers.observe(state.world, state.stored).cluster;
            let can_be_mended = |member: &Member| {
                let needs_removal = member.data == Data::Empty && cluster.has_quorum();
                judge(cluster, &Change::Stop(member.id)).is_ok()
                    && (!needs_removal || judge(cluster, &Change::Remove(member.id)).is_ok())
            };
            let mut down = cluster.members.iter().filter(|member| member.health == Health::Down);
            require(down.all(can_be_mended), Violation::RepairDenied)?;
        }
        Ok(())
    }
}
