//! What holds for every cluster, tried on random ones.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::notation;
use crate::quorum::{
    Change, Cluster, Consensus, Data, Goal, Health, Member, MemberId, Role, SeatState, Step, judge,
};

const HEALTH: &[&str] = &["up", "up", "up", "up", "up", "up+leaving", "down", "unknown"];
const ROLES: &[&str] = &["", "", "", "", "", "", "", "", "+learner", "+lagging", "+promoting"];
const DATA: &[&str] = &["", "", "", "", "", "", "", "", "+unverified", "+reserved", "+going", "+empty"];
const VERBS: &[&str] = &["stop", "erase", "destroy", "remove", "retire", "promote", "drop", "drop+erase"];

const OPEN_SEATS: &[&str] = &[
    "up",
    "up",
    "up",
    "up",
    "up",
    "up",
    "up",
    "up",
    "up",
    "up",
    "up+leaving",
    "up+going",
    "down",
    "down+empty",
    "unknown",
    "up+learner",
    "down+lagging+empty",
    "none",
    "none+stale",
];
const CLOSED_SEATS: &[&str] =
    &["_", "_", "_", "_+stale", "_+wiping", "none+closing", "down+closed", "down+closed+empty"];

fn any_cluster() -> impl Strategy<Value = Cluster> {
    let member = (select(HEALTH), select(ROLES), select(DATA)).prop_map(|(a, b, c)| [a, b, c].concat());
    (vec(member, 1..=7), select(&["", "", "", "(serving)", "(leaderless)"][..]))
        .prop_map(|(members, note)| notation::cluster(&format!("{} {note}", members.join(" "))))
}

fn any_case() -> impl Strategy<Value = (Cluster, Change)> {
    (any_cluster(), select(VERBS), 0..7_usize).prop_map(|(cluster, verb, pick)| {
        // One past the end is a member that is not listed.
        let first = pick % (cluster.members.len() + 1);
        let last = if verb.starts_with("drop") { cluster.members.len() } else { first };
        let members: String = (first..=last).map(|number| format!(" {number}")).collect();
        (cluster, notation::change(&format!("{verb}{members}")))
    })
}

/// A StatefulSet with quorum, and a leader.
fn any_statefulset() -> impl Strategy<Value = Cluster> {
    (vec(select(OPEN_SEATS), 1..=5), vec(select(CLOSED_SEATS), 2), any::<prop::sample::Index>())
        .prop_map(|(open, closed, leader)| {
            let mut cluster = notation::cluster(&format!("{} {} _ _ _", open.join(" "), closed.join(" ")));
            let mut live: Vec<_> = cluster.members.iter_mut().filter(|it| is_up(it) && it.votes()).collect();
            if let count @ 1.. = live.len() {
                live[leader.index(count)].leader = true;
            }
            cluster
        })
        .prop_filter("it has quorum", Cluster::has_quorum)
}

fn is_up(member: &Member) -> bool {
    member.health == Health::Healthy
}

fn most(voters: &[&Member], holds: impl Fn(&Member) -> bool) -> bool {
    2 * voters.iter().filter(|voter| holds(voter)).count() > voters.len()
}

/// The rules once more, for a cluster that serves: picture the worst outcome, and count.
fn is_safe(cluster: &Cluster, change: &Change) -> bool {
    let hit = |member: &Member| change.members().contains(&member.id);
    [false, true].into_iter().all(|promoted| {
        let votes = |member: &&Member| match member.role {
            Role::Voter => true,
            Role::Learner { promoting, .. } => promoted && promoting,
        };
        let mut voters: Vec<_> = cluster.members.iter().filter(votes).collect();
        let victims: Vec<_> = voters.iter().copied().filter(|voter| hit(voter)).collect();
        let spared = voters.len() - victims.len();
        let is_last_copy = victims.iter().all(|it| matches!(it.data, Data::Going | Data::Reserved))
            && voters.iter().all(|voter| hit(voter) || voter.data == Data::Empty);
        if matches!(change, Change::Remove(_) | Change::Retire(_)) {
            voters.retain(|voter| !hit(voter));
        }
        let runs = most(&voters, |voter| !hit(voter) && is_up(voter) && !voter.leaving);
        let keeps = most(&voters, |voter| !hit(voter) && voter.data == Data::Intact)
            || victims.iter().all(|victim| matches!(victim.data, Data::Empty | Data::Going));
        let were_down = victims.iter().all(|victim| victim.health == Health::Down);
        victims.is_empty()
            || match change {
                Change::Stop(_) => !is_last_copy && (runs || were_down || spared == 0),
                Change::Erase(_) => keeps,
                Change::Destroy(_) => spared > 0 && !is_last_copy && (runs || were_down) && keeps,
                Change::Drop { erases, .. } => spared > 0 && (runs || were_down) && (keeps || !erases),
                _ => runs && keeps,
            }
    })
}

/// Follows the plan, if there is one, checking each step, and returns where it ends.
fn follow(mut cluster: Cluster, goal: &Goal) -> Option<Cluster> {
    let steps = goal.plan(&cluster).ok()?;
    for step in &steps {
        if let Some(change) = step.change(&cluster) {
            assert!(judge(&cluster, &change).is_ok(), "{step:?} is not admitted");
        }
        match step {
            Step::Remove(who) => assert!(!cluster.member(who.id).unwrap().leader, "the leader is removed"),
            Step::Close(seat) => assert_eq!(cluster.seat(seat).unwrap().member, None),
            Step::Wipe(seat) => assert!(cluster.voters().all(|voter| voter.name != *seat)),
            Step::AddLearner(_) => assert!(cluster.members.iter().all(Member::votes)),
            _ => {}
        }
        cluster.apply(step);
        assert!(most(&cluster.voters().collect::<Vec<_>>(), is_up), "no quorum after {step:?}");
    }
    assert_eq!(goal.next_step(&cluster), Ok(None), "the plan does not end");
    assert!(!cluster.template_borrowed);
    Some(cluster)
}

proptest! {
    #![proptest_config(super::seeded(4000))]

    #[test]
    fn order_and_ids_do_not_matter((cluster, change) in any_case(), ranks: [u8; 7], mask: u64) {
        let rename = |id: &MemberId| MemberId(id.0 ^ mask);
        let mut other = cluster.clone();
        other.members.sort_by_key(|member| ranks[member.id.0 as usize]);
        other.members.iter_mut().for_each(|member| member.id = rename(&member.id));
        let renamed = match &change {
            Change::Stop(id) => Change::Stop(rename(id)),
            Change::Erase(id) => Change::Erase(rename(id)),
            Change::Destroy(id) => Change::Destroy(rename(id)),
            Change::Remove(id) => Change::Remove(rename(id)),
            Change::Retire(id) => Change::Retire(rename(id)),
            Change::Promote(id) => Change::Promote(rename(id)),
            Change::Drop { members, erases } => {
                Change::Drop { members: members.iter().rev().map(rename).collect(), erases: *erases }
            }
        };
        prop_assert_eq!(judge(&other, &renamed), judge(&cluster, &change));
    }

    /// Only while etcd serves: once quorum is lost, more is admitted on purpose.
    #[test]
    fn fixing_another_member_never_turns_a_yes_into_a_no((mut cluster, change) in any_case()) {
        cluster.consensus = Consensus::Serving;
        let fixes: [fn(&mut Member); 3] =
            [|it| it.health = Health::Healthy, |it| it.leaving = false, |it| it.data = Data::Intact];
        let others = (0..cluster.members.len()).filter(|&at| !change.members().contains(&cluster.members[at].id));
        for (at, fix) in others.flat_map(|at| fixes.map(|fix| (at, fix))) {
            let mut better = cluster.clone();
            fix(&mut better.members[at]);
            prop_assert!(judge(&cluster, &change).is_err() || judge(&better, &change).is_ok());
        }
    }

    #[test]
    fn a_simpler_judge_agrees((mut cluster, change) in any_case()) {
        cluster.consensus = Consensus::Serving;
        if !matches!(change, Change::Promote(_)) {
            prop_assert_eq!(judge(&cluster, &change).is_ok(), is_safe(&cluster, &change));
        }
    }

    #[test]
    fn the_last_intact_copy_is_never_given_up((mut cluster, change) in any_case()) {
        cluster.members.iter_mut().filter(|it| !it.votes()).for_each(|it| it.data = Data::Empty);
        let erases = !matches!(change, Change::Stop(_) | Change::Promote(_) | Change::Drop { erases: false, .. });
        let intact: Vec<_> = cluster.voters().filter(|voter| voter.data == Data::Intact).collect();
        if erases && !intact.is_empty() && intact.iter().all(|voter| change.members().contains(&voter.id)) {
            prop_assert!(judge(&cluster, &change).is_err());
        }
    }
}

proptest! {
    #![proptest_config(super::seeded(1500))]

    #[test]
    fn scale_ends_with_one_voter_on_each_seat(cluster in any_statefulset(), size in 1..=6_usize, wipe: bool) {
        let goal = Goal::scale(&cluster, size, wipe).unwrap();
        if let Some(end) = follow(cluster, &goal) {
            prop_assert_eq!((end.members.len(), end.voter_count()), (size, size));
            for (position, seat) in end.seats.iter().enumerate() {
                let wanted = position < size;
                prop_assert_eq!((seat.state == SeatState::Open, seat.member.is_some()), (wanted, wanted));
            }
        }
    }

    #[test]
    fn replace_ends_with_a_new_voter_on_the_seat(cluster in any_statefulset()) {
        let (old, goal) = (cluster.seats[0].member, Goal::replace(&cluster.seats[0]));
        if let Some(end) = follow(cluster, &goal) {
            let new = end.member(end.seats[0].member.unwrap()).unwrap();
            prop_assert!(Some(new.id) != old && new.votes() && is_up(new));
        }
    }

    #[test]
    fn repair_always_has_a_plan_and_removes_only_the_dead(cluster in any_statefulset()) {
        let (goal, left) = Goal::repair(&cluster);
        let end = follow(cluster.clone(), &goal).unwrap();
        for member in cluster.members.iter().filter(|member| end.member(member.id).is_none()) {
            prop_assert_eq!(member.health, Health::Down);
        }
        for (before, after) in cluster.seats.iter().zip(&end.seats) {
            prop_assert_eq!(before.state, after.state);
        }
        if left.is_empty() {
            prop_assert_eq!(Goal::repair(&end).0.plan(&end), Ok(Vec::new()));
        }
    }
}

#[test]
fn a_healthy_cluster_scales_from_any_size_to_any_other() {
    for (from, to) in (1..=7).flat_map(|from| (1..=7).map(move |to| (from, to))) {
        let cluster = notation::cluster(&("up ".repeat(from) + &"_ ".repeat(7 - from)));
        let goal = Goal::scale(&cluster, to, false).unwrap();
        assert_eq!(follow(cluster, &goal).map(|end| end.voter_count()), Some(to), "from {from}");
    }
}
