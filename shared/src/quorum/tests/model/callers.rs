//! What a caller does with the production code: settle, judge, plan, reserve and swap. Worlds, ledgers and goals
//! go by number.

use std::rc::Rc;

use jiff::Timestamp;

use super::act::Act;
use super::numbered::{Map, Numbered};
use super::world::{SEATS, World};
use super::{Flaw, Scenario};
use crate::ledger::{Ledger, Precondition, Reservation};
use crate::quorum::{Change, Cluster, Data, Goal, MemberId, Role, judge};

/// The clock stands still. A reservation expires by having its end moved here.
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// An admitted act, and the caller's copy of the ledger with it reserved, if it needs that.
pub(super) type Decision = (Act, Option<usize>);

pub(super) struct View {
    pub cluster: Cluster,
    pub settled: usize,
}

pub(super) struct Callers {
    scenario: Scenario,
    pub worlds: Numbered<World>,
    pub goals: Numbered<Goal>,
    ledgers: Numbered<(u64, Vec<Reservation>)>,
    views: Map<(usize, usize), Rc<View>>,
    reviews: Map<(usize, usize), Rc<[Decision]>>,
}

impl Callers {
    pub(super) const EMPTY_LEDGER: usize = 0;

    pub(super) fn new(scenario: Scenario) -> Self {
        let (worlds, goals, mut ledgers) = (Numbered::new(), Numbered::new(), Numbered::new());
        ledgers.number((0, Vec::new()));
        Self { scenario, worlds, goals, ledgers, views: Map::default(), reviews: Map::default() }
    }

    pub(super) fn observe(&mut self, world: usize, basis: usize) -> Rc<View> {
        if let Some(view) = self.views.get(&(world, basis)) {
            return view.clone();
        }
        let (truth, mut ledger) = (self.worlds.values[world], self.ledger(basis));
        let mut cluster = truth.observe();
        if self.scenario.flaw == Some(Flaw::TerminatingPodsCount) {
            cluster.members.iter_mut().for_each(|member| member.leaving = false);
        }
        ledger.settle(&mut cluster, NOW, |uid| truth.member_on(uid));
        for member in &mut cluster.members {
            match (self.scenario.flaw, &mut member.role, member.data) {
                (Some(Flaw::PromotionsIgnored), Role::Learner { promoting, .. }, _) => *promoting = false,
                (Some(Flaw::ReservedCopiesCount), _, Data::Reserved) => member.data = Data::Intact,
                (Some(Flaw::LostCopiesCount), _, Data::Empty) => member.data = Data::Intact,
                _ => {}
            }
        }
        let view = Rc::new(View { cluster, settled: self.number(ledger) });
        self.views.insert((world, basis), view.clone());
        view
    }

    /// Every request that a webhook replica would admit.
    pub(super) fn review(&mut self, world: usize, basis: usize) -> Rc<[Decision]> {
        if let Some(decisions) = self.reviews.get(&(world, basis)) {
            return decisions.clone();
        }
        let truth = self.worlds.values[world];
        let requests =
            self.scenario.verbs.iter().flat_map(|&verb| (0..SEATS).map(move |seat| Act(verb, seat)));
        let decisions: Rc<[_]> = requests
            .filter(|act| act.applies(&truth))
            .filter_map(|act| self.decide(world, basis, act, act.change(&truth)))
            .collect();
        self.reviews.insert((world, basis), decisions.clone());
        decisions
    }

    /// The plugin's next write, unless it is done, waits or is refused.
    pub(super) fn step(&mut self, world: usize, basis: usize, goal: usize) -> Option<Decision> {
        let view = self.observe(world, basis);
        let step = self.goals.values[goal].next_step(&view.cluster).ok()??;
        self.decide(world, basis, Act::of(&step)?, step.change(&view.cluster))
    }

    fn decide(&mut self, world: usize, basis: usize, act: Act, change: Option<Change>) -> Option<Decision> {
        let Some(change) = change else { return Some((act, None)) };
        let view = self.observe(world, basis);
        judge(&view.cluster, &change).ok()?;
        let mut decided = self.ledger(view.settled);
        decided.reserve(&change, NOW, |member| act.precondition(&self.worlds.values[world], member));
        Some((act, Some(self.number(decided))))
    }

    /// The stored ledger after a swap, if that succeeds.
    pub(super) fn swap(&self, stored: usize, basis: usize, decided: usize) -> Option<Ledger> {
        let basis = if self.scenario.flaw == Some(Flaw::NoCompare) { stored } else { basis };
        let mut stored = self.ledger(stored);
        stored.adopt(&self.ledger(basis), &self.ledger(decided)).then_some(stored)
    }

    /// Whether a swap from `basis` will fail. As the sequence only grows, it then always will.
    pub(super) fn is_outdated(&self, stored: &Ledger, basis: usize) -> bool {
        let basis = self.ledger(basis);
        self.scenario.flaw != Some(Flaw::NoCompare) && !stored.clone().adopt(&basis, &basis)
    }

    /// The same reservations under a sequence that the stored ledger never has.
    pub(super) fn outdate(&mut self, basis: usize) -> usize {
        self.number(Ledger { sequence: u64::MAX, ..self.ledger(basis) })
    }

    /// The reservations that one request made on one member end together.
    pub(super) fn holdings(&self, ledger: usize) -> Vec<(MemberId, Precondition)> {
        let held = self.ledgers.values[ledger].1.iter();
        let mut holdings: Vec<_> = held.map(|held| (held.member, held.precondition.clone())).collect();
        holdings.dedup();
        holdings
    }

    pub(super) fn expire(&mut self, ledger: usize, member: MemberId, precondition: &Precondition) -> usize {
        let mut ledger = self.ledger(ledger);
        let held = ledger
            .reservations
            .iter_mut()
            .filter(|it| it.member == member && it.precondition == *precondition);
        held.for_each(|held| held.expires = NOW);
        self.number(ledger)
    }

    pub(super) fn number(&mut self, mut ledger: Ledger) -> usize {
        ledger.reservations.sort_by_key(|held| {
            let object = match &held.precondition {
                Precondition::Object(uid) => uid.bytes().next(),
                Precondition::MemberList => None,
            };
            (held.member, object, held.kind as u8)
        });
        self.ledgers.number((ledger.sequence, ledger.reservations))
    }

    fn ledger(&self, number: usize) -> Ledger {
        let (sequence, reservations) = self.ledgers.values[number].clone();
        Ledger { sequence, reservations, ..Ledger::default() }
    }
}
