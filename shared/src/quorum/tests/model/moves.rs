//! The whole system's state, and everything that can happen next.

use super::act::{Act, Verb};
use super::callers::{Callers, Decision};
use super::world::{SEATS, World};
use super::{Flaw, Scenario};
use crate::ledger::{Ledger, Precondition};
use crate::quorum::MemberId;
use crate::quorum::tests::notation;

/// Callers 0 and 1 are the webhook's replicas.
const PLUGIN: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct State {
    pub world: usize,
    pub stored: usize,
    /// Recorded before the plugin's first write, so it outlives a kill.
    pub goal: Option<usize>,
    /// Something has been done that Kubernetes does not undo by itself.
    pub harmed: bool,
    callers: [Phase; 3],
    /// Admitted or sent, and not landed. These outlive their callers.
    in_flight: Vec<Act>,
    requests_left: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Phase {
    Idle,
    Read {
        basis: usize,
    },
    Judged {
        basis: usize,
        decided: usize,
        act: Act,
    },
    /// The plugin is about to take a step that needs no reservation.
    Acting(Act),
}

#[derive(Clone, Copy, Debug)]
#[expect(dead_code, reason = "the fields are printed in a counterexample")]
pub(super) enum Move {
    RecordGoal,
    Read { caller: usize },
    Judge { caller: usize, act: Act },
    Swap { caller: usize, act: Act },
    Kill { caller: usize },
    Land(Act),
    Expire { seat: usize },
    Drift { seat: usize },
}

pub(super) struct System {
    pub scenario: Scenario,
    pub callers: Callers,
}

impl System {
    pub(super) fn start(&mut self) -> State {
        State {
            world: self.callers.worlds.number(World::of(self.scenario.voters)),
            stored: Callers::EMPTY_LEDGER,
            goal: None,
            harmed: false,
            callers: [Phase::Idle; 3],
            in_flight: Vec::new(),
            requests_left: self.scenario.requests,
        }
    }

    pub(super) fn moves(&mut self, state: &State) -> Vec<(Move, State)> {
        let world = self.callers.worlds.values[state.world];
        let mut moves = Vec::new();
        for caller in 0..=PLUGIN {
            self.caller_moves(state, caller, &mut moves);
        }
        for &act in &state.in_flight {
            let mut next = state.clone();
            next.in_flight.retain(|other| *other != act);
            moves.extend(self.land(next, act));
        }
        for seat in 0..SEATS {
            moves.extend(
                world.drift(seat).map(|after| (Move::Drift { seat }, self.enter(state.clone(), after))),
            );
        }
        for (member, precondition) in self.callers.holdings(state.stored) {
            moves.push((
                Move::Expire { seat: World::seat_of(member) },
                self.expire(state, member, &precondition),
            ));
        }
        for (_, next) in &mut moves {
            // The replicas are alike, and have no more to do once the last request is admitted.
            if next.requests_left == 0 {
                next.callers[..PLUGIN].fill(Phase::Idle);
            } else if next.callers[0] > next.callers[1] {
                next.callers.swap(0, 1);
            }
        }
        moves
    }

    fn caller_moves(&mut self, state: &State, caller: usize, moves: &mut Vec<(Move, State)>) {
        let with = |phase| {
            let mut next = state.clone();
            next.callers[caller] = phase;
            next
        };
        match state.callers[caller] {
            Phase::Idle if caller == PLUGIN && state.goal.is_none() => moves.extend(self.record_goal(state)),
            Phase::Idle if caller != PLUGIN && state.requests_left == 0 => {}
            Phase::Idle => moves.push((Move::Read { caller }, with(Phase::Read { basis: state.stored }))),
            Phase::Read { basis } => {
                for (act, decided) in self.decisions(state, caller, basis) {
                    let next = match decided {
                        Some(_) if self.callers.swap(state.stored, basis, basis).is_none() => continue,
                        Some(decided) => self.settle(with(Phase::Judged { basis, decided, act })),
                        None if caller == PLUGIN => with(Phase::Acting(act)),
                        None => send(with(Phase::Idle), caller, act),
                    };
                    moves.push((Move::Judge { caller, act }, next));
                }
            }
            Phase::Judged { basis, decided, act } => {
                let mut next = with(Phase::Idle);
                if let Some(stored) = self.callers.swap(state.stored, basis, decided) {
                    next = send(self.store(next, stored), caller, act);
                }
                moves.push((Move::Swap { caller, act }, next));
            }
            Phase::Acting(act) => moves.extend(self.land(with(Phase::Idle), act)),
        }
        // A caller that denies, waits or gives up is idle again too.
        if state.callers[caller] != Phase::Idle {
            moves.push((Move::Kill { caller }, with(Phase::Idle)));
        }
    }

    fn record_goal(&mut self, state: &State) -> Option<(Move, State)> {
        let view = self.callers.observe(state.world, state.stored);
        let (goal, _) = notation::goal(&view.cluster, self.scenario.command?).ok()?;
        Some((Move::RecordGoal, State { goal: Some(self.callers.goals.number(goal)), ..state.clone() }))
    }

    fn decisions(&mut self, state: &State, caller: usize, basis: usize) -> Vec<Decision> {
        match state.goal.filter(|_| caller == PLUGIN) {
            Some(goal) => Vec::from_iter(self.callers.step(state.world, basis, goal)),
            None => self.callers.review(state.world, basis).to_vec(),
        }
    }

    /// Callers whose swap is now bound to fail start over at once, which lets the sequence start from 0 again.
    fn store(&mut self, mut state: State, stored: Ledger) -> State {
        for (caller, phase) in state.callers.iter_mut().enumerate() {
            let (Phase::Read { basis } | Phase::Judged { basis, .. }) = *phase else { continue };
            if self.callers.is_outdated(&stored, basis) {
                *phase = match phase {
                    // It may yet take a step that needs no swap.
                    Phase::Read { .. } if caller == PLUGIN => {
                        Phase::Read { basis: self.callers.outdate(basis) }
                    }
                    _ => Phase::Idle,
                };
            }
        }
        state.stored = self.callers.number(Ledger { sequence: 0, ..stored });
        state
    }

    fn land(&mut self, mut state: State, act: Act) -> Option<(Move, State)> {
        let after = act.land(self.callers.worlds.values[state.world])?;
        state.harmed |= matches!(act.0, Verb::DeleteClaim | Verb::ScaleDown | Verb::DeleteMachine);
        Some((Move::Land(act), self.enter(state, after)))
    }

    /// Moves on to `after`, where some acts have nothing left to land on.
    fn enter(&mut self, mut state: State, after: World) -> State {
        let before = self.callers.worlds.values[state.world];
        let may_be_late = self.scenario.flaw == Some(Flaw::RequestsOutliveTheirPod);
        let stands = |act: &Act| {
            act.applies(&after)
                && !act.conflicts(&before, &after)
                && (may_be_late || !act.is_overtaken(&before, &after))
        };
        state.in_flight.retain(stands);
        for phase in &mut state.callers {
            if matches!(phase, Phase::Judged { act, .. } | Phase::Acting(act) if !stands(act)) {
                *phase = Phase::Idle;
            }
        }
        state.world = self.callers.worlds.number(after);
        self.settle(state)
    }

    /// This is also what becomes of a request that a later admission step refuses: it never lands.
    fn expire(&mut self, state: &State, member: MemberId, precondition: &Precondition) -> State {
        let world = self.callers.worlds.values[state.world];
        let made_it = |act: &Act| {
            act.touches(World::seat_of(member)) && act.precondition(&world, member) == *precondition
        };
        let mut next = state.clone();
        if self.scenario.flaw != Some(Flaw::RequestsOutliveTheirReservation) {
            next.in_flight.retain(|act| !made_it(act));
        }
        next.stored = self.callers.expire(next.stored, member, precondition);
        for phase in &mut next.callers {
            if let Phase::Read { basis } | Phase::Judged { basis, .. } = phase {
                *basis = self.callers.expire(*basis, member, precondition);
            }
            // A repeat has renewed it in the caller's own copy.
            if let Phase::Judged { decided, act, .. } = phase
                && !made_it(act)
            {
                *decided = self.callers.expire(*decided, member, precondition);
            }
        }
        self.settle(next)
    }

    /// A reservation that has ended stays ended, so dropping it from every copy at once changes no decision.
    fn settle(&mut self, mut state: State) -> State {
        let mut settle = |ledger: &mut usize| *ledger = self.callers.observe(state.world, *ledger).settled;
        settle(&mut state.stored);
        for phase in &mut state.callers {
            match phase {
                Phase::Read { basis } => settle(basis),
                Phase::Judged { basis, decided, .. } => [basis, decided].into_iter().for_each(&mut settle),
                Phase::Idle | Phase::Acting(_) => {}
            }
        }
        state
    }
}

fn send(mut state: State, caller: usize, act: Act) -> State {
    if let Err(at) = state.in_flight.binary_search(&act) {
        state.in_flight.insert(at, act);
    }
    state.requests_left -= u8::from(caller != PLUGIN);
    state
}
