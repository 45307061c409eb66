//! Seeded, bounded chaos against a writing client. The seed fixes the steps, though not their timing.

use std::thread::sleep;
use std::time::Duration;

use etcd_guard_tests::wait::eventually;
use fastrand::Rng;

use crate::harness::etcd::{Disruption, Etcd};
use crate::harness::lab::{Lab, kubectl};
use crate::harness::witness::Witness;

#[test]
fn with_the_webhook_neither_quorum_nor_a_write_is_lost() {
    let lab = Lab::enter("chaos");
    let etcd = Etcd::start(&lab);
    let spec = etcd.spec_without_replicas();
    let witness = Witness::start(&etcd);

    let admitted = play(&etcd, &witness);
    assert_eq!(witness.quorum_loss(), None, "quorum was lost");
    assert!(admitted > 0, "every disruption was denied, so the run shows nothing");
    etcd.wait_until_healthy(etcd.replicas());
    assert_eq!(etcd.spec_without_replicas(), spec);
    witness.assert_no_harm();
}

#[test]
fn without_the_webhook_the_same_run_loses_quorum() {
    let lab = Lab::enter("unguarded");
    kubectl("label namespace unguarded etcd-guard.io/guard=false").run().succeeds();
    let etcd = Etcd::start(&lab);
    let witness = Witness::start(&etcd);

    play(&etcd, &witness);
    assert!(witness.quorum_loss().is_some(), "this chaos is harmless, or the witness is blind");
}

#[derive(Debug)]
enum Step {
    Disrupt(Vec<(Disruption, String)>),
    /// `kubectl scale`. If it is admitted, the Pods go, another is disrupted, and the size is put back.
    Shrink {
        to: usize,
        meanwhile: (Disruption, String),
    },
    /// The plugin's `scale`, disturbed and killed on its way, and then run again.
    Resize {
        to: usize,
        after: Duration,
        meanwhile: (Disruption, String),
    },
    Pause(Duration),
    Recover,
}

/// Every round has each kind of step, so that no seed makes a run harmless.
fn schedule(seed: u64, rounds: u64) -> Vec<Step> {
    let mut rng = Rng::with_seed(seed);
    let (mut steps, mut size) = (Vec::new(), 3);
    for _ in 0..rounds {
        let majority = size / 2 + 1;
        let burst = rng.usize(majority..=size);
        let mut round = vec![
            Step::Disrupt(disruptions(&mut rng, size, burst)),
            Step::Disrupt(disruptions(&mut rng, size, 1)),
            Step::Shrink { to: rng.usize(..majority), meanwhile: disruptions(&mut rng, size, 1).remove(0) },
            Step::Shrink {
                to: rng.usize(majority..size),
                meanwhile: disruptions(&mut rng, size, 1).remove(0),
            },
        ];
        rng.shuffle(&mut round);
        for step in round {
            let pause = Step::Pause(Duration::from_millis(rng.u64(..3000)));
            steps.extend([step, if rng.bool() { Step::Recover } else { pause }]);
        }

        let meanwhile = disruptions(&mut rng, size, 1).remove(0);
        size = 3 + (size - 3 + rng.usize(1..=2)) % 3;
        let after = Duration::from_millis(rng.u64(200..4000));
        steps.extend([Step::Recover, Step::Resize { to: size, after, meanwhile }, Step::Recover]);
    }
    steps
}

fn disruptions(rng: &mut Rng, size: usize, count: usize) -> Vec<(Disruption, String)> {
    let ordinals = rng.choose_multiple(0..size, count).into_iter();
    ordinals
        .map(|n| (if rng.bool() { Disruption::Delete } else { Disruption::Evict }, format!("etcd-{n}")))
        .collect()
}

/// Plays the schedule until it ends or quorum is lost. Returns how many Pod disruptions were admitted.
fn play(etcd: &Etcd, witness: &Witness) -> usize {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().expect(name));
    let (seed, rounds) = (setting("CHAOS_SEED", 1), setting("CHAOS_ROUNDS", 2));
    eprintln!("to repeat this run: make soak SEED={seed} ROUNDS={rounds}");

    let mut admitted = 0;
    let mut disrupt = |requests: &[_]| admitted += etcd.disrupt(requests).iter().flatten().count();
    let scale = |to| etcd.lab.kubectl(&format!("scale sts/etcd --replicas {to}")).run();
    for step in schedule(seed, rounds) {
        if witness.quorum_loss().is_some() {
            break;
        }
        eprintln!("{step:?}");
        let size = etcd.replicas();
        match step {
            Step::Disrupt(requests) => disrupt(&requests),
            Step::Shrink { to, meanwhile } => {
                if scale(to).ok() {
                    disrupt(&[meanwhile]);
                    eventually("the dropped Pods are gone", || etcd.pods().len() <= to);
                    eventually("the size is put back", || scale(size));
                }
            }
            Step::Resize { to, after, meanwhile } => {
                let resize = etcd.lab.plugin(&format!("scale sts/etcd --replicas {to} --yes --delete-data"));
                let running = resize.clone().spawn();
                sleep(after);
                disrupt(&[meanwhile]);
                etcd.kill_and_unlock(running);
                // It may refuse while the disrupted member is still away.
                eventually("the scale finishes", || resize.clone().run());
                etcd.assert_voters(to);
            }
            Step::Pause(span) => sleep(span),
            Step::Recover => etcd.wait_until_healthy(size),
        }
    }
    admitted
}
