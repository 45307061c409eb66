//! Runs the tables beside it. `notation.txt` explains them.

mod model;

use crate::assess::Observation;
use crate::fixtures::{NOW, id, observe};
use crate::hosts::Override;
use crate::quorum::{Change, Goal, Member, Refusal, Role};
use crate::table::check;

macro_rules! tables {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            check(include_str!(concat!(stringify!($name), ".txt")), |row| answer(&observe(row.given), row.question));
        }
    )*};
}

tables!(health, data, consensus, teardown, members, seats, history, starts, recovery);

fn answer(seen: &Observation, question: &str) -> String {
    let (what, place) =
        question.split_once(' ').map_or((question, 0), |(what, it)| (what, it.parse().unwrap()));
    // A member that is only presumed has a made-up ID.
    let member = || seen.cluster.member(id(place)).unwrap_or_else(|| &seen.cluster.members[place]);
    match what {
        "health" => {
            words([Some(lower(member().health)), seen.trouble(member().id).map(|why| format!("({why})"))])
        }
        "data" => words([Some(lower(member().data)), flag(member().ephemeral, "ephemeral")]),
        "role" => role(member(), seen.detail(member().id).unwrap().lag),
        "quorum" => quorum(seen),
        "leaderless-for" => seen
            .ledger
            .leaderless_since
            .map_or("-".to_owned(), |it| NOW.duration_since(it).as_secs().to_string()),
        "members" => list(seen.cluster.members.iter().map(|member| {
            let host = seen.host_of(member.id).map_or("nowhere", |host| &host.name);
            if host == member.name { host.to_owned() } else { format!("{} on {host}", member.name) }
        })),
        "blind" => seen.blind.as_ref().map_or("no".to_owned(), ToString::to_string),
        "ledger" => ledger(seen),
        "reservations" => seen.ledger.reservations.len().to_string(),
        "history" => contest(seen),
        "mark" => seen.ledger.mark.revision.map_or("-".to_owned(), |it| it.to_string()),
        "stop" => verdict(seen.history.judge(&seen.cluster, &Change::Stop(member().id))),
        "erase" => verdict(seen.history.judge(&seen.cluster, &Change::Erase(member().id))),
        "erase-volume" => verdict(seen.history.may_erase(&seen.cluster.seats[place].name)),
        "edit" => verdict(seen.history.judge_edit(&seen.cluster, &seen.proposed)),
        "replace" => {
            verdict(seen.history.may_pursue(&seen.cluster, &Goal::replace(&seen.cluster.seats[place]), true))
        }
        "seat" => seat(seen, place),
        "guard" => guard(seen),
        "lease-owner" => seen.topology.ledger_owner().map_or("none".to_owned(), |owner| owner.kind),
        "product" => words([
            seen.topology.policy.product.map(str::to_owned),
            seen.cluster.owner_size.map(|size| format!("of {size}")),
        ]),
        "recover" | "recover-from" => seen
            .may_recover(what == "recover-from")
            .map_or_else(|why| format!("{why:?}").replace('"', ""), |()| "ok".to_owned()),
        "keep" => seen
            .choose(&format!("etcd-{place}"))
            .map_or("none".to_owned(), |it| format!("gives up {}", it.discarded.join(", "))),
        _ => panic!("{question} is no question"),
    }
}

fn contest(seen: &Observation) -> String {
    let Some(contest) = &seen.history.contest else {
        return seen
            .history
            .went_back
            .map_or("one".to_owned(), |it| format!("went back from {} to {}", it.from, it.to));
    };
    let sides: Vec<_> = contest.sides.iter().map(|side| side.seats.join(" ").replace("etcd-", "")).collect();
    format!("{:?}: {}", contest.sign, sides.join(" / "))
}

fn verdict<T>(judged: Result<T, Refusal>) -> String {
    match judged {
        Ok(_) => "ok".to_owned(),
        Err(Refusal::Contested) => "contested".to_owned(),
        Err(Refusal::SecondCluster(founders)) => {
            format!("second cluster: {} of {}", founders.seats.join(" "), founders.listed)
        }
        Err(other) => other.to_string(),
    }
}

fn role(member: &Member, lag: Option<u64>) -> String {
    let role = match member.role {
        Role::Voter if member.leader => "leader",
        Role::Voter => "voter",
        Role::Learner { caught_up: true, .. } => "caught-up learner",
        Role::Learner { caught_up: false, .. } => "lagging learner",
    };
    words([Some(role.to_owned()), lag.map(|lag| format!("{lag} behind")), flag(member.leaving, "leaving")])
}

fn quorum(seen: &Observation) -> String {
    words([
        Some(lower(seen.cluster.consensus)),
        flag(seen.cluster.has_lost_quorum(), "lost"),
        flag(seen.blind.is_some(), "blind"),
    ])
}

fn ledger(seen: &Observation) -> String {
    let members =
        seen.ledger.members.iter().map(|it| it.volume.clone().unwrap_or_else(|| "no volume".to_owned()));
    words([Some(list(members)), flag(seen.ledger.listed_at == Some(NOW), "(written now)")])
}

fn seat(seen: &Observation, place: usize) -> String {
    let seat = &seen.cluster.seats[place];
    words([
        Some(lower(seat.state)),
        Some(format!("volume={}", lower(seat.volume))),
        flag(seat.member.is_none(), "vacant"),
        flag(seat.young, "young"),
        flag(seat.invited, "invited"),
        flag(seat.marked, "marked"),
        seat.node.map(|node| format!("node={}", lower(node))),
    ])
}

fn guard(seen: &Observation) -> String {
    let exemptions = &seen.topology.exemptions;
    let allow = exemptions.allow.as_ref().map(|allow| match (allow, allow.in_force_at(NOW)) {
        (Override::Malformed(_), _) => "malformed override".to_owned(),
        (_, Some(_)) => "overridden".to_owned(),
        (_, None) => "expired override".to_owned(),
    });
    let all = words([
        exemptions.teardown.map(|it| format!("teardown: {it:?}")),
        flag(exemptions.opted_out, "opted out"),
        allow,
    ]);
    if all.is_empty() { "guarded".to_owned() } else { all }
}

fn lower(value: impl std::fmt::Debug) -> String {
    format!("{value:?}").to_lowercase()
}

fn flag(holds: bool, word: &str) -> Option<String> {
    holds.then(|| word.to_owned())
}

fn words<const N: usize>(words: [Option<String>; N]) -> String {
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.reduce(|list, item| format!("{list}, {item}")).unwrap_or_else(|| "none".to_owned())
}
