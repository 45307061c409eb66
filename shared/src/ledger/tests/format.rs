//! The stored form. `version-1.json` stands for Leases that are out there: never edit it.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::at;
use crate::MOST_MEMBERS;
use crate::ledger::record::Unreadable;
use crate::ledger::{Disruption, Journal, Ledger, Precondition, SeenMember};
use crate::quorum::tests::{notation, seeded};
use crate::quorum::{Change, Goal, MemberId, Task};

const VERSION_1: &str = include_str!("version-1.json");

fn version_1() -> Value {
    serde_json::from_str(VERSION_1).unwrap()
}

/// The JSON pointer of everything inside `value`.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(at, child)| (at.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    let below = |(name, child): (String, &Value)| {
        pointers(child).into_iter().chain([String::new()]).map(move |rest| format!("/{name}{rest}"))
    };
    children.into_iter().flat_map(below).collect()
}

#[test]
fn version_1_loses_nothing_when_it_is_written_back() {
    let frozen = version_1();
    let written: Value = serde_json::from_str(&Ledger::decode(VERSION_1).unwrap().encode().unwrap()).unwrap();
    for pointer in pointers(&frozen) {
        let value = frozen.pointer(&pointer).filter(|value| !value.is_object() && !value.is_array());
        assert!(value.is_none() || written.pointer(&pointer) == value, "{pointer}");
    }
}

#[test]
fn version_1_keeps_its_meaning() {
    let ledger = Ledger::decode(VERSION_1).unwrap();
    let (first, a, b) = (MemberId(0x8e9e_05c5_2164_694d), MemberId(10), MemberId(11));
    let held: Vec<_> =
        ledger.reservations.into_iter().map(|it| (it.member, it.kind, it.precondition)).collect();
    assert_eq!(
        held,
        [
            (first, Disruption::Stop, Precondition::Object("pod-uid".into())),
            (first, Disruption::Erase, Precondition::Object("claim-uid".into())),
            (a, Disruption::Remove, Precondition::MemberList),
            (b, Disruption::Promote, Precondition::MemberList),
        ]
    );
    assert_eq!((ledger.sequence, ledger.listed_at, ledger.leaderless_since), (41, Some(at(0)), Some(at(10))));
    assert_eq!(
        ledger.journal.unwrap().goal.tasks,
        [
            Task::Remove(a),
            Task::Prune(MemberId(12)),
            Task::Promote(b),
            Task::Join("etcd-1".into()),
            Task::Close("etcd-2".into()),
            Task::Wipe("etcd-2".into()),
            Task::RestoreTemplate,
            Task::Retire("machine-a".into()),
            Task::DeleteMachine("machine-b".into()),
            Task::DeleteNode("node-c".into()),
            Task::MarkMachine("machine-d".into()),
            Task::Resize(3),
            Task::Follow { voters: 3, existing: [a, b].into() },
        ]
    );
}

#[test]
fn missing_and_unknown_fields_are_no_obstacle() {
    assert_eq!(Ledger::decode(r#"{"version": 1, "addedLater": [1]}"#), Ok(Ledger::default()));
}

#[test]
fn a_newer_version_is_told_from_damage_whatever_its_shape() {
    assert_eq!(Ledger::decode(r#"{"reservations": "elsewhere", "version": 2}"#), Err(Unreadable::Newer(2)));
}

#[test]
fn damage_is_malformed() {
    let many =
        |field: &str, count| json!({"version": 1, field: vec![&version_1()[field][0]; count]}).to_string();
    assert_eq!(Ledger::decode(&many("members", MOST_MEMBERS)).unwrap().members.len(), MOST_MEMBERS);
    for text in [
        "",
        "{}",
        "null",
        r#"{"version": "1"}"#,
        r#"{"version": 1, "clusterId": "xyz"}"#,
        &format!(r#"{{"version": 1, "deep": {}"#, "[".repeat(100_000)),
        &many("members", MOST_MEMBERS + 1),
        &many("reservations", 1000),
    ] {
        assert_eq!(Ledger::decode(text), Err(Unreadable::Malformed), "{text:.80}");
    }
}

/// Whatever opens must also be usable, and storable again.
fn exercise(text: &str) {
    let Ok(mut ledger) = Ledger::decode(text) else { return };
    ledger.settle(&mut notation::cluster("up up up"), at(0), |_| Some(MemberId(0)));
    ledger.note_leader(true, at(0));
    ledger.reserve(&Change::Stop(MemberId(1)), at(0), |_| Precondition::MemberList);
    assert_eq!(Ledger::decode(&ledger.encode().unwrap()), Ok(ledger));
}

#[test]
fn no_odd_value_in_any_field_causes_a_panic() {
    let odd = json!([
        null,
        true,
        -1,
        0,
        u64::MAX,
        1e300,
        "",
        "\u{0}",
        [],
        {},
        "ffffffffffffffff",
        "9999-12-30T22:00:00Z",
        "-009999-01-02T01:59:59Z",
    ]);
    // The API server writes the times in managedFields, and its type cannot carry a year before 0.
    for pointer in pointers(&version_1()).into_iter().filter(|pointer| !pointer.ends_with("/time")) {
        for value in odd.as_array().unwrap() {
            let mut document = version_1();
            *document.pointer_mut(&pointer).unwrap() = value.clone();
            exercise(&document.to_string());
        }
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn no_damage_to_the_text_causes_a_panic(start: Index, length in 0..40_usize, filler in vec(any::<char>(), 0..3)) {
        let mut text = VERSION_1.to_owned();
        let start = start.index(text.len());
        text.replace_range(start..text.len().min(start + length), &String::from_iter(filler));
        exercise(&text);
    }

    #[test]
    fn what_is_written_is_read_back(
        sequence: u64,
        members in vec(any::<(u64, String, bool, Option<String>)>(), 0..6),
        change in select(&["stop 1", "drop+erase 1 2", "remove ffffffffffffffff", "promote 0"][..]),
        second in -1_000_000_000..1_000_000_000_i64,
        text: String,
    ) {
        let members = members.into_iter().map(|(id, name, learner, volume)| {
            SeenMember { id: MemberId(id), peer_urls: vec![name.clone()], name, learner, volume }
        });
        let goal = Goal { tasks: vec![Task::Join(text.clone())] };
        let journal = Some(Journal { command: text.clone(), goal, ..Journal::default() });
        let mut ledger = Ledger { sequence, members: members.collect(), journal, ..Ledger::default() };
        ledger.reserve(&notation::change(change), at(second), |_| Precondition::Object(text.clone()));
        prop_assert_eq!(Ledger::decode(&ledger.encode().unwrap()), Ok(ledger));
    }
}

#[test]
fn a_journal_with_an_unknown_task_is_kept_with_all_the_rest() {
    let mut stored = version_1();
    stored["journal"]["goal"] = json!([{"restore": "etcd-0"}]);
    let ledger = Ledger::decode(&stored.to_string()).unwrap();
    assert!(ledger.journal.is_none() && ledger.has_foreign_journal());
    assert_eq!(ledger.reservations, Ledger::decode(VERSION_1).unwrap().reservations);

    let written: Value = serde_json::from_str(&ledger.encode().unwrap()).unwrap();
    assert_eq!(written["journal"], stored["journal"]);
}

/// The first release rewrites the annotation from the fields that it knows.
#[test]
fn version_1_gains_no_field() {
    let mut ledger = Ledger::decode(VERSION_1).unwrap();
    ledger.mark.revision = Some(68);
    let written: Value = serde_json::from_str(&ledger.encode().unwrap()).unwrap();
    let fields = |ledger: &Value| {
        ledger.as_object().unwrap().keys().cloned().collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(fields(&written), fields(&version_1()));
}
