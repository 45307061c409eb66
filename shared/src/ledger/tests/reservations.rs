//! Clusters and changes are in the notation of `quorum/tests/verdicts.txt`.

use super::at;
use crate::ledger::{Journal, Ledger, Precondition};
use crate::quorum::MemberId;
use crate::quorum::tests::notation::{change, cluster};

/// An object is named after the member that uses it.
fn object(member: MemberId) -> Precondition {
    Precondition::Object(member.to_string())
}

fn list(_: MemberId) -> Precondition {
    Precondition::MemberList
}

fn holding(reserved: &str, precondition: fn(MemberId) -> Precondition) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.reserve(&change(reserved), at(0), precondition);
    ledger
}

#[track_caller]
fn assert_settles(ledger: &mut Ledger, second: i64, observed: &str, expected: &str) {
    let mut observed = cluster(observed);
    ledger.settle(&mut observed, at(second), |uid| uid.parse().ok());
    assert_eq!(observed, cluster(expected));
}

#[test]
fn each_change_marks_its_members() {
    for (reserved, observed, expected) in [
        ("stop 0", "up up", "up+leaving up"),
        ("erase 0", "up up", "up+reserved up"),
        ("erase 0", "down+empty up", "down+empty up"),
        ("destroy 0", "up up", "up+leaving+reserved up"),
        ("remove 0", "up up", "up+leaving+reserved up"),
        ("retire 0", "up up", "up+leaving+reserved up"),
        ("drop 1 2", "up up up", "up up+leaving up+leaving"),
        ("drop+erase 1", "up up", "up up+leaving+reserved"),
        ("promote 1", "up up+learner", "up up+promoting"),
    ] {
        assert_settles(&mut holding(reserved, object), 0, observed, expected);
    }
}

#[test]
fn one_ends_with_its_object() {
    let (mut ledger, mut observed) = (holding("destroy 0", object), cluster("up up up"));
    ledger.settle(&mut observed, at(1), |_| None);
    assert_eq!((ledger.reservations, observed), (Vec::new(), cluster("up up up")));
}

#[test]
fn one_outlasts_its_members_being_down() {
    let mut ledger = holding("stop 0", object);
    assert_settles(&mut ledger, 1, "down up up", "down+leaving up up");
    assert_settles(&mut ledger, 2, "up up up", "up+leaving up up");
}

#[test]
fn one_ends_when_the_member_list_has_changed_to_match() {
    for (reserved, before, marked, after) in [
        ("remove 1", "up up", "up up+leaving+reserved", "up none"),
        ("promote 1", "up up+learner", "up up+promoting", "up up"),
        ("promote 1", "up up+learner", "up up+promoting", "up none"),
    ] {
        let mut ledger = holding(reserved, list);
        assert_settles(&mut ledger, 1, before, marked);
        assert_settles(&mut ledger, 2, after, after);
        assert_eq!(ledger.reservations, [], "{reserved}");
    }
}

#[test]
fn one_made_blind_follows_its_object_to_the_real_member() {
    assert_settles(&mut holding("stop ffff", |_| object(MemberId(1))), 1, "up up up", "up up+leaving up");
}

#[test]
fn one_expires_after_two_minutes() {
    let mut ledger = holding("stop 0", object);
    assert_settles(&mut ledger, 119, "up", "up+leaving");
    assert_settles(&mut ledger, 120, "up", "up");
    assert_eq!(ledger.reservations, []);
}

#[test]
fn a_fast_clock_is_honoured_and_a_far_future_is_not() {
    assert_settles(&mut holding("stop 0", object), -120, "up", "up+leaving");
    assert_settles(&mut holding("stop 0", object), -121, "up", "up");
}

#[test]
fn a_repeat_renews_and_does_not_pile_up() {
    let mut ledger = holding("stop 0", object);
    ledger.reserve(&change("stop 0"), at(100), object);
    assert_eq!(ledger.reservations.len(), 1);
    assert_settles(&mut ledger, 219, "up", "up+leaving");
}

#[test]
fn a_second_precondition_does_not_displace_the_first() {
    let mut ledger = holding("stop 0", object);
    ledger.reserve(&change("stop 0"), at(1), |_| Precondition::Object("a container that is gone".into()));
    assert_settles(&mut ledger, 2, "up", "up+leaving");
}

#[test]
fn release_gives_back_only_the_refused_change() {
    let mut ledger = holding("remove 0", list);
    ledger.reserve(&change("erase 2"), at(0), object);
    ledger.reserve(&change("promote 2"), at(0), list);
    ledger.reserve(&change("remove 2"), at(0), list);
    ledger.release(&change("remove 2"));
    assert_settles(&mut ledger, 1, "up up up+learner", "up+leaving+reserved up up+promoting+reserved");
}

#[test]
fn of_two_decisions_on_one_basis_only_the_first_is_adopted() {
    let mut stored = Ledger::default();
    assert!(stored.adopt(&Ledger::default(), &holding("stop 0", object)));
    assert!(!stored.adopt(&Ledger::default(), &holding("stop 1", object)));
    assert_eq!(stored, holding("stop 0", object));
}

#[test]
fn a_renewal_upsets_a_decision_that_saw_the_reservation_expire() {
    let basis = holding("stop 0", object);
    let mut stored = basis.clone();
    stored.reserve(&change("stop 0"), at(119), object);
    assert!(!stored.adopt(&basis, &Ledger::default()));
}

#[test]
fn a_journal_written_meanwhile_upsets_no_one_and_is_kept() {
    let journal = Some(Journal { command: "scale 3".into(), ..Journal::default() });
    let mut stored = Ledger { journal: journal.clone(), ..Ledger::default() };
    assert!(stored.adopt(&Ledger::default(), &holding("stop 0", object)));
    assert_eq!(stored, Ledger { journal, ..holding("stop 0", object) });
}
