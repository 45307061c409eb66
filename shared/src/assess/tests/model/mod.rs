//! A model check of the history: requests, commands and faults on three seats, in every order, against the production
//! assessment, rules and planner.
//!
//! No acknowledged write may be lost. So nothing that is admitted may let a second cluster start, erase the last good
//! copy, or stop a member that etcd cannot do without. Requests come one at a time here; the model in `quorum` has the races.

mod world;

use std::collections::{HashMap, VecDeque};
use std::iter::successors;

use self::world::{Fault, SEATS, Volume, World};
use crate::assess::Observation;
use crate::fixtures::observe;
use crate::quorum::{Change, Consensus, Data, Goal, Health, History, Refusal, Step};

#[derive(Clone, Copy, Debug)]
#[expect(dead_code, reason = "the fields are printed in a counterexample")]
enum Move {
    Start(usize),
    /// The second cluster takes more writes than the first ever did.
    Overtake,
    Fault(Fault),
    DeletePod(usize),
    /// With its Pod.
    DeletePvc(usize),
    ScaleUp,
    SayNew,
    Repair,
    Replace(usize),
}

/// Each takes one rule out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flaw {
    EditsUnjudged,
    ErasesIgnoreBootstraps,
    StopsIgnoreBootstraps,
    ContestIgnored,
    MajorityTrusted,
    NewUidMeansEmpty,
    CrashingCopiesCount,
    RefusalMeansDown,
    ObstaclesIgnored,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Violation {
    SecondCluster,
    LastCopyErased,
    TooFewCopies,
    QuorumLost,
    MemberLost,
}

struct Model {
    flaw: Option<Flaw>,
    /// By the line of facts.
    observations: HashMap<String, Observation>,
}

impl Model {
    fn observe(&mut self, line: String) -> &Observation {
        let flaw = self.flaw;
        self.observations
            .entry(line)
            .or_insert_with_key(|line| flawed(without_objects(observe(line)), line, flaw))
    }

    fn moves(&mut self, world: World) -> Vec<(Move, World)> {
        let starts = (0..SEATS).filter_map(|seat| Some((Move::Start(seat), world.start(seat)?)));
        let faults = Fault::all().filter_map(|fault| Some((Move::Fault(fault), world.suffer(fault)?)));
        let mut moves: Vec<_> =
            starts.chain(faults).chain(world.overtake().map(|it| (Move::Overtake, it))).collect();
        let on_seats = (0..world.replicas)
            .flat_map(|seat| [Move::DeletePod(seat), Move::DeletePvc(seat), Move::Replace(seat)]);
        for request in on_seats.chain([Move::ScaleUp, Move::SayNew, Move::Repair]) {
            moves.extend(self.request(world, request).map(|after| (request, after)));
        }
        moves
    }

    /// The world after it, if it is admitted.
    fn request(&mut self, world: World, request: Move) -> Option<World> {
        let mut proposed = world;
        proposed.replicas += usize::from(matches!(request, Move::ScaleUp));
        proposed.says_new |= matches!(request, Move::SayNew);
        if proposed.replicas > SEATS {
            return None;
        }
        let (flaw, is_plugin) = (self.flaw, matches!(request, Move::Repair | Move::Replace(_)));
        let seen = self.observe(world.facts(&proposed, is_plugin));
        let mut after = proposed.noting(seen);
        let judge = |change: fn(_) -> Change, seat: usize, unless| {
            let starts = if flaw == Some(unless) { Vec::new() } else { seen.history.starts.clone() };
            let (history, seat) = (History { starts, ..seen.history.clone() }, &seen.cluster.seats[seat]);
            let unlisted = || history.may_erase(&seat.name).map(|()| None);
            match seat.member.map_or_else(unlisted, |id| history.judge(&seen.cluster, &change(id))) {
                // Without quorum this rule keeps the same copy, so it has to be taken out too.
                Err(Refusal::NeedsEveryCopy) if flaw == Some(Flaw::CrashingCopiesCount) => Some(None),
                verdict => verdict.ok(),
            }
        };
        match request {
            Move::DeletePod(seat) => {
                judge(Change::Stop, seat, Flaw::StopsIgnoreBootstraps).map(|_| after.stop(seat))?
            }
            Move::DeletePvc(seat) => {
                judge(Change::Erase, seat, Flaw::ErasesIgnoreBootstraps)?;
                judge(Change::Stop, seat, Flaw::StopsIgnoreBootstraps)?;
                after.erase(seat);
            }
            Move::ScaleUp | Move::SayNew if flaw == Some(Flaw::EditsUnjudged) => {}
            Move::ScaleUp | Move::SayNew => seen.history.judge_edit(&seen.cluster, &seen.proposed).ok()?,
            Move::Repair => {
                after = run(after, seen, &seen.topology.policy.repair(&seen.cluster, |_| true).0, false)?
            }
            Move::Replace(seat) => after = run(after, seen, &Goal::replace(&seen.cluster.seats[seat]), true)?,
            Move::Start(_) | Move::Overtake | Move::Fault(_) => return None,
        }
        Some(after)
    }
}

/// The whole command at once. Each seat that it joins gets the data of a member that is healthy.
fn run(mut world: World, seen: &Observation, goal: &Goal, by_name: bool) -> Option<World> {
    seen.history.may_pursue(&seen.cluster, goal, by_name).ok().filter(|()| seen.blind.is_none())?;
    for step in goal.plan(&seen.cluster).ok()? {
        if let Step::AddLearner(name) = step {
            let donor =
                seen.cluster.voters().find(|voter| voter.health == Health::Healthy && voter.name != name)?;
            world = world
                .rejoin(seen.cluster.seat(&name)?.position?, seen.cluster.seat_of(donor.id)?.position?)?;
        }
    }
    Some(world)
}

/// There are too many observations to keep each one's Pods.
fn without_objects(mut seen: Observation) -> Observation {
    seen.topology.hosts.iter_mut().for_each(|host| (host.pod, host.next, host.proposed) = (None, None, None));
    (seen.topology.set, seen.members) = (None, Vec::new());
    seen
}

fn flawed(mut seen: Observation, line: &str, flaw: Option<Flaw>) -> Observation {
    for (member, words) in seen.cluster.members.iter_mut().zip(line.split(' ')) {
        let is_unverified = member.data == Data::Unverified;
        match flaw {
            Some(Flaw::NewUidMeansEmpty) if is_unverified && words.contains("seen=other") => {
                member.data = Data::Empty
            }
            Some(Flaw::CrashingCopiesCount) if is_unverified && !words.contains("seen=other") => {
                member.data = Data::Intact
            }
            Some(Flaw::RefusalMeansDown) if words.starts_with("refuses") => member.health = Health::Down,
            _ => {}
        }
    }
    match flaw {
        Some(Flaw::ContestIgnored) => seen.history.contest = None,
        Some(Flaw::MajorityTrusted) => {
            seen.history.contest.iter_mut().for_each(|it| it.majority_is_known = true)
        }
        Some(Flaw::RefusalMeansDown) if seen.cluster.count_voters(Health::Down) > 1 => {
            seen.cluster.consensus = Consensus::Unclear
        }
        Some(Flaw::ObstaclesIgnored) => {
            seen.history.starts.iter_mut().for_each(|start| start.obstacle = None)
        }
        _ => {}
    }
    seen
}

/// Faults and restarts are not ours to deny, so only what a request or a command does can be one.
fn violation(before: &World, made: Move, after: &World) -> Option<Violation> {
    let lost = after.copies() < before.copies();
    match made {
        Move::Start(_) | Move::Overtake | Move::Fault(_) => None,
        _ if lost && after.copies() == 0 => Some(Violation::LastCopyErased),
        _ if !before.has_lost_a_volume && after.may_bootstrap() && !before.may_bootstrap() => {
            Some(Violation::SecondCluster)
        }
        Move::DeletePod(_) if after.will_bootstrap() && !before.will_bootstrap() => {
            Some(Violation::SecondCluster)
        }
        _ if lost && 2 * after.copies() <= after.voters => Some(Violation::TooFewCopies),
        _ if before.voters > 1 && before.serves(Volume::First) && !after.serves(Volume::First) => {
            Some(Violation::QuorumLost)
        }
        Move::DeletePod(seat) if before.lacks_config && before.is_serving_member(seat) => {
            Some(Violation::MemberLost)
        }
        _ => None,
    }
}

/// The number of states, or the nearest violation with the moves that lead to it.
fn explore(
    starts: &[World],
    flaw: Option<Flaw>,
    wanted: Option<Violation>,
) -> Result<usize, (Violation, String)> {
    let mut model = Model { flaw, observations: HashMap::new() };
    let mut came_from: HashMap<World, Option<(World, Move)>> =
        starts.iter().map(|world| (*world, None)).collect();
    let mut queue: VecDeque<_> = starts.iter().copied().collect();
    while let Some(world) = queue.pop_front() {
        for (made, after) in model.moves(world) {
            if let Some(found) =
                violation(&world, made, &after).filter(|found| wanted.is_none_or(|it| it == *found))
            {
                let mut path: Vec<_> =
                    successors(Some((world, made)), |(world, _)| came_from[world]).collect();
                path.reverse();
                let moves: Vec<_> = path.iter().map(|(_, made)| made).collect();
                return Err((
                    found,
                    format!(
                        "from {}, {moves:?}, the last on {}",
                        path[0].0.facts(&path[0].0, false),
                        world.facts(&world, false)
                    ),
                ));
            }
            came_from.entry(after).or_insert_with(|| {
                queue.push_back(after);
                Some((world, made))
            });
        }
    }
    Ok(came_from.len())
}

/// Three founders; three that were scaled to one, with either state; and one founder that has grown to three.
fn layouts(faults: u8) -> [World; 4] {
    [(3, 3, true), (1, 3, true), (1, 3, false), (3, 1, true)]
        .map(|(voters, founders, says_new)| World::of(voters, founders, says_new, faults))
}

fn prove(faults: u8) {
    let states =
        explore(&layouts(faults), None, None).unwrap_or_else(|(found, how)| panic!("{found:?} {how}"));
    println!("{states} states with {faults} faults");
}

#[test]
fn no_acknowledged_write_is_lost() {
    prove(2);
}

#[test]
#[ignore = "takes minutes; `make soak` runs it"]
fn no_acknowledged_write_is_lost_with_one_more_fault() {
    prove(3);
}

#[test]
fn it_fails_with_any_one_rule_taken_out() {
    for (flaw, faults, expected) in [
        (Flaw::EditsUnjudged, 0, Violation::SecondCluster),
        (Flaw::ErasesIgnoreBootstraps, 0, Violation::SecondCluster),
        (Flaw::StopsIgnoreBootstraps, 1, Violation::SecondCluster),
        (Flaw::ContestIgnored, 2, Violation::LastCopyErased),
        (Flaw::MajorityTrusted, 2, Violation::LastCopyErased),
        (Flaw::NewUidMeansEmpty, 1, Violation::LastCopyErased),
        (Flaw::CrashingCopiesCount, 1, Violation::TooFewCopies),
        (Flaw::RefusalMeansDown, 1, Violation::QuorumLost),
        (Flaw::ObstaclesIgnored, 1, Violation::MemberLost),
    ] {
        let Err((_, how)) = explore(&layouts(faults), Some(flaw), Some(expected)) else {
            panic!("{flaw:?} went unnoticed")
        };
        println!("{flaw:?}: {expected:?} {how}");
    }
}
