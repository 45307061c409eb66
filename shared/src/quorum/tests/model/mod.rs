//! A model check: two webhook replicas and a plugin run the production rules and ledger, in every order.
//!
//! Each caller reads the ledger, observes and judges, swaps, and acts, and may be killed between any two of these.
//! In every state etcd must have quorum (a sole member may restart) and a majority of intact copies, a member that
//! is down must be open to repair, and there must be a way on to the goal.
//!
//! It assumes that:
//! - an admitted request lands or is dropped before its reservation expires, and before a new Pod has started in
//!   place of one that it would stop. The last two tests show that both are needed;
//! - a plugin's step that needs no reservation lands or is dropped before another plugin takes over;
//! - an observation sees one instant, and no member fails by itself after the start.

mod act;
mod callers;
mod moves;
mod numbered;
mod recovery;
mod search;
mod world;

use self::act::Verb;
use self::search::{Violation, explore};

#[derive(Clone, Copy, Debug)]
struct Scenario {
    /// See [`World::of`](world::World::of).
    voters: &'static str,
    /// What the plugin runs, in the notation of `plans.txt`.
    command: Option<&'static str>,
    /// The kinds of request that reach the webhook, for any seat.
    verbs: &'static [Verb],
    /// How many of them are admitted in one run. Denied ones do not count.
    requests: u8,
    flaw: Option<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flaw {
    NoCompare,
    TerminatingPodsCount,
    ReservedCopiesCount,
    LostCopiesCount,
    PromotionsIgnored,
    RequestsOutliveTheirReservation,
    RequestsOutliveTheirPod,
}

const STATEFULSET: &[Verb] = &[Verb::DeletePod, Verb::DeleteClaim, Verb::ScaleDown];
const MACHINES: &[Verb] = &[Verb::DeleteMachine];

const fn statefulset(voters: &'static str, command: Option<&'static str>, requests: u8) -> Scenario {
    Scenario { voters, command, verbs: STATEFULSET, requests, flaw: None }
}

const fn machines(voters: &'static str, command: Option<&'static str>, requests: u8) -> Scenario {
    Scenario { verbs: MACHINES, ..statefulset(voters, command, requests) }
}

const WEBHOOKS_ALONE: &[Scenario] = &[
    statefulset("u", None, 4),
    statefulset("uu", None, 4),
    statefulset("uuu", None, 4),
    statefulset("cuu", None, 4),
    statefulset("uuuu", None, 3),
    statefulset("uuuuu", None, 3),
    statefulset("ucuul", None, 3),
    machines("uuuuu", None, 5),
];

const GROWING: &[Scenario] = &[
    statefulset("u", Some("scale 3"), 2),
    statefulset("uuu", Some("scale 5"), 2),
    statefulset("ulu", Some("repair"), 2),
    statefulset("uuu", Some("replace 1"), 2),
];

const SHRINKING: &[Scenario] = &[
    statefulset("uuu", Some("scale+wipe 1"), 2),
    statefulset("cuuu", Some("scale 3"), 2),
    statefulset("uuuuu", Some("scale 3"), 2),
    machines("uuuuc", Some("remove 0"), 4),
];

impl Scenario {
    /// How many voters there should be in the end.
    fn size(&self) -> usize {
        let scale = self.command.filter(|command| command.starts_with("scale"));
        scale.map_or(self.voters.len(), |command| command.split_once(' ').unwrap().1.parse().unwrap())
    }
}

fn prove(scenarios: &[Scenario], more_requests: u8) {
    for scenario in scenarios {
        let scenario = Scenario { requests: scenario.requests + more_requests, ..*scenario };
        match explore(scenario) {
            Ok(states) => println!("{states:>9} states: {scenario:?}"),
            Err(found) => panic!("{:?} in {scenario:?} after {:?}", found.violation, found.moves),
        }
    }
}

#[track_caller]
fn refute(flaw: Flaw, scenario: Scenario, expected: Violation) {
    let found = explore(Scenario { flaw: Some(flaw), ..scenario }).expect_err("the flaw went unnoticed");
    println!("{flaw:?}: {:?} after {:?}", found.violation, found.moves);
    assert_eq!(found.violation, expected);
}

#[test]
fn holds_for_the_webhooks_alone() {
    prove(WEBHOOKS_ALONE, 0);
}

#[test]
fn holds_while_the_plugin_adds_members() {
    prove(GROWING, 0);
}

#[test]
fn holds_while_the_plugin_removes_members() {
    prove(SHRINKING, 0);
}

#[test]
#[ignore = "takes minutes; `make soak` runs it"]
fn holds_for_one_more_request() {
    prove(&[WEBHOOKS_ALONE, GROWING, SHRINKING].concat(), 1);
}

const POD_DELETES: Scenario = Scenario { verbs: &[Verb::DeletePod], ..statefulset("uuu", None, 2) };

#[test]
fn fails_if_the_swap_does_not_compare() {
    refute(Flaw::NoCompare, POD_DELETES, Violation::QuorumLost);
}

#[test]
fn fails_if_a_terminating_pod_is_counted_on() {
    refute(Flaw::TerminatingPodsCount, POD_DELETES, Violation::QuorumLost);
}

#[test]
fn fails_if_a_reserved_copy_is_counted_on() {
    refute(Flaw::ReservedCopiesCount, statefulset("uuu", None, 2), Violation::TooFewCopies);
}

#[test]
fn fails_if_a_lost_copy_is_counted_on() {
    refute(Flaw::LostCopiesCount, statefulset("uul", None, 1), Violation::TooFewCopies);
}

#[test]
fn fails_if_a_promotion_in_flight_is_ignored() {
    let growing = Scenario { voters: "u", command: Some("scale 2"), ..POD_DELETES };
    refute(Flaw::PromotionsIgnored, growing, Violation::QuorumLost);
}

#[test]
fn fails_if_a_request_lands_after_its_reservation_has_expired() {
    refute(Flaw::RequestsOutliveTheirReservation, POD_DELETES, Violation::QuorumLost);
}

#[test]
fn fails_if_a_request_lands_on_a_newer_pod_than_it_was_judged_on() {
    refute(Flaw::RequestsOutliveTheirPod, statefulset("uuu", None, 3), Violation::QuorumLost);
}
