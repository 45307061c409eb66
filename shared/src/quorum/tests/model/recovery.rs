//! "Never stuck", shown by walking the way out. It starts when all callers are killed and all reservations expired.

use super::act::{Act, Verb};
use super::world::{Listing, Pod, SEATS, World};
use crate::quorum::{Change, Goal, judge};

/// Several times what any goal here takes.
const MOST_STEPS: usize = 100;

/// Whether running the same command again finishes it.
pub(super) fn resumes(mut world: World, goal: &Goal) -> bool {
    run(&mut world, goal)
}

/// Whether an operator gets to `size` healthy voters with no override.
pub(super) fn recovers(mut world: World, size: usize) -> bool {
    // A bare scale-up, which is always admitted, brings back the members that were dropped.
    let listed = (0..SEATS).filter(|&seat| world.member(seat).is_some());
    world.replicas = listed.map(|seat| seat + 1).fold(world.replicas, usize::max);
    for seat in 0..SEATS {
        calm(&mut world);
        let is_admitted = |id| judge(&world.observe(), &Change::Stop(id)).is_ok();
        if world.places[seat].claim_terminating && world.member(seat).is_none_or(is_admitted) {
            world = Act(Verb::DeletePod, seat).land(world).unwrap();
        }
    }
    calm(&mut world);
    let (repair, _) = Goal::repair(&world.observe());
    run(&mut world, &repair)
        && Goal::scale(&world.observe(), size, true).is_ok_and(|scale| run(&mut world, &scale))
        && is_whole(&world, size)
}

fn is_whole(world: &World, size: usize) -> bool {
    let (wanted, surplus) = world.places.split_at(size);
    (world.replicas, world.borrowed) == (size, false)
        && wanted
            .iter()
            .all(|it| (it.listing, it.pod) == (Listing::Voter, Pod::Running) && it.has_lasting_claim())
        && surplus.iter().all(|it| it.listing == Listing::Unlisted)
}

fn run(world: &mut World, goal: &Goal) -> bool {
    for _ in 0..MOST_STEPS {
        calm(world);
        let cluster = world.observe();
        let Ok(next) = goal.next_step(&cluster) else { return false };
        let Some(step) = next else { return true };
        let is_admitted = step.change(&cluster).is_none_or(|change| judge(&cluster, &change).is_ok());
        // Kubernetes has come to rest, so a wait would never end.
        match Act::of(&step).filter(|_| is_admitted).and_then(|act| act.land(*world)) {
            Some(after) => *world = after,
            None => return false,
        }
    }
    false
}

fn calm(world: &mut World) {
    while let Some(after) = (0..SEATS).find_map(|seat| world.drift(seat)) {
        *world = after;
    }
}

#[test]
fn finds_no_way_out_where_there_is_none() {
    assert!(recovers(World::of("uul"), 3));
    assert!(!recovers(World::of("ull"), 3));

    let grow = |voters| {
        let world = World::of(voters);
        resumes(world, &Goal::scale(&world.observe(), 4, true).unwrap())
    };
    assert!(grow("uuc"));
    assert!(!grow("uul"), "a member that has lost its data needs `repair` first");
}
