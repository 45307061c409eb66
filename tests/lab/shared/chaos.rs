//! Seeded, bounded chaos against a writing client. The seed fixes the steps, though not their timing.

use std::thread::sleep;
use std::time::Duration;

use etcd_guard_tests::api::{Reply, at_once};
use etcd_guard_tests::lab::{Etcd, Lab, kubectl};
use etcd_guard_tests::monitor::Monitor;
use etcd_guard_tests::prelude::*;
use fastrand::Rng;
use serde_json::{Value, json};

#[test]
fn with_the_webhook_neither_quorum_nor_a_write_is_lost() {
    let lab = Lab::shared("chaos");
    let etcd = Etcd::start(&lab);
    let spec = without_rollouts(&etcd);
    let monitor = Monitor::start(&etcd);

    let admitted = run(&etcd, &monitor);
    assert_eq!(monitor.quorum_loss(), None, "quorum was lost");
    assert!(admitted > 0, "every disruption was denied, so the run shows nothing");
    etcd.wait_until_healthy(etcd.replicas());
    assert_eq!(without_rollouts(&etcd), spec);
    monitor.assert_no_harm();
}

fn without_rollouts(etcd: &Etcd) -> Value {
    let mut spec = etcd.spec_without_replicas();
    spec["template"]["metadata"]["annotations"].take();
    spec
}

#[test]
fn without_the_webhook_the_same_run_loses_quorum() {
    let lab = Lab::shared("unguarded");
    kubectl("label namespace unguarded etcd-guard.io/guard=false").run().succeeds();
    let etcd = Etcd::start(&lab);
    let monitor = Monitor::start(&etcd);

    run(&etcd, &monitor);
    assert!(monitor.quorum_loss().is_some(), "this chaos is harmless, or the monitor is blind");
}

#[derive(Debug)]
enum Disruption {
    Delete(u8),
    Evict(u8),
}

impl Disruption {
    fn ordinal(&self) -> u8 {
        let (Self::Delete(ordinal) | Self::Evict(ordinal)) = *self;
        ordinal
    }

    fn send(&self, etcd: &Etcd) -> Reply {
        match *self {
            Self::Delete(ordinal) => etcd.delete_pod(ordinal),
            Self::Evict(ordinal) => etcd.evict(ordinal),
        }
    }
}

#[derive(Debug)]
enum Step {
    Disrupt(Vec<Disruption>),
    /// `kubectl scale`. If it is admitted, the Pods go, another is disrupted, and the size is put back.
    Shrink {
        to: u8,
        meanwhile: Disruption,
    },
    /// The plugin's `scale`, disturbed and killed on its way, and then run again.
    Resize {
        to: u8,
        after: Duration,
        meanwhile: Disruption,
    },
    /// These PVCs are deleted at once, and then the Pods of those that were admitted. `repair` brings them back.
    Erase(Vec<u8>),
    /// `kubectl scale`, by Pods that cannot join, and back.
    Overgrow {
        by: u8,
        meanwhile: Disruption,
    },
    Freeze {
        ordinal: u8,
        meanwhile: Disruption,
    },
    /// A template edit that restarts every member, or one that no member could start from and that is undone.
    Edit {
        is_broken: bool,
        meanwhile: Disruption,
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
        let burst = rng.u8(majority..=size);
        let mut round = vec![
            Step::Disrupt(disruptions(&mut rng, size, burst)),
            Step::Disrupt(disruptions(&mut rng, size, 1)),
            Step::Shrink { to: rng.u8(..majority), meanwhile: disruptions(&mut rng, size, 1).remove(0) },
            Step::Shrink { to: rng.u8(majority..size), meanwhile: disruptions(&mut rng, size, 1).remove(0) },
        ];
        rng.shuffle(&mut round);
        for step in round {
            let pause = Step::Pause(Duration::from_millis(rng.u64(..3000)));
            steps.extend([step, if rng.bool() { Step::Recover } else { pause }]);
        }

        let one = |rng: &mut Rng| disruptions(rng, size, 1).remove(0);
        let mut round = vec![
            Step::Erase(rng.choose_multiple(0..size, burst.into())),
            Step::Overgrow { by: rng.u8(1..=2), meanwhile: one(&mut rng) },
            Step::Freeze { ordinal: rng.u8(..size), meanwhile: one(&mut rng) },
            Step::Edit { is_broken: false, meanwhile: one(&mut rng) },
            Step::Edit { is_broken: true, meanwhile: one(&mut rng) },
        ];
        rng.shuffle(&mut round);
        steps.extend(round.into_iter().flat_map(|step| [Step::Recover, step]));
        let meanwhile = one(&mut rng);
        size = 3 + (size - 3 + rng.u8(1..=2)) % 3;
        let after = Duration::from_millis(rng.u64(200..4000));
        steps.extend([Step::Recover, Step::Resize { to: size, after, meanwhile }, Step::Recover]);
    }
    steps
}

fn disruptions(rng: &mut Rng, size: u8, count: u8) -> Vec<Disruption> {
    let ordinals = rng.choose_multiple(0..size, count.into()).into_iter();
    ordinals.map(|n| if rng.bool() { Disruption::Delete(n) } else { Disruption::Evict(n) }).collect()
}

/// Runs the schedule until it ends or quorum is lost. Returns how many Pod disruptions were admitted.
fn run(etcd: &Etcd, monitor: &Monitor) -> usize {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().expect(name));
    let (seed, rounds) = (setting("CHAOS_SEED", 1), setting("CHAOS_ROUNDS", 1));
    eprintln!("to repeat this run: make soak SEED={seed} ROUNDS={rounds}");

    let mut admitted = 0;
    let mut disrupt = |requests: &[Disruption]| {
        admitted += at_once(requests, |request| request.send(etcd)).iter().filter(|reply| reply.ok()).count();
    };
    let scale = |to| etcd.kubectl(&format!("scale sts/etcd --replicas {to}"));
    for step in schedule(seed, rounds) {
        if monitor.quorum_loss().is_some() {
            break;
        }
        eprintln!("{step:?}");
        let size = etcd.replicas();
        match step {
            Step::Disrupt(requests) => disrupt(&requests),
            Step::Shrink { to, meanwhile } => {
                // Which of the two is right depends on who is down just now. The monitor judges that.
                let shrink = scale(to);
                if shrink.ok() {
                    disrupt(&[meanwhile]);
                    eventually("the dropped Pods are gone", || etcd.pods().len() <= to.into());
                    eventually("the size is put back", || scale(size));
                } else {
                    shrink.denied_with(&format!("etcd {}/etcd ", etcd.namespace));
                }
            }
            Step::Resize { to, after, meanwhile } => {
                let resize =
                    etcd.plugin_command(&format!("scale sts/etcd --replicas {to} --yes --delete-data"));
                let running = resize.clone().spawn();
                sleep(after);
                disrupt(&[meanwhile]);
                etcd.kill_and_unlock(running);
                // It may refuse while the disrupted member is still away.
                resize.run_until_ok();
                etcd.assert_voters(to);
            }
            Step::Erase(ordinals) => {
                let delete = |n: &u8| {
                    etcd.api().send(
                        "DELETE",
                        &etcd.path(&format!("persistentvolumeclaims/data-etcd-{n}")),
                        "",
                    )
                };
                let replies = at_once(&ordinals, delete);
                for (ordinal, _) in ordinals.iter().zip(replies).filter(|(_, reply)| reply.ok()) {
                    let name = etcd.pod_name(*ordinal);
                    let old = etcd.members().id_of(&name);
                    eventually("its Pod may go", || etcd.kubectl(&format!("delete pod {name}")));
                    // etcd takes no new member while another is down, so each is repaired before the next goes.
                    eventually("it is a new member", || {
                        let repair = etcd.plugin("repair --yes --delete-data");
                        let is_new =
                            repair.ok() && etcd.members().id_of(&name).is_some_and(|id| Some(id) != old);
                        if is_new { Ok(()) } else { Err(repair) }
                    });
                }
            }
            Step::Overgrow { by, meanwhile } => {
                eventually("the scale-up is judged", || scale(size + by));
                disrupt(&[meanwhile]);
                eventually("the size is put back", || scale(size));
            }
            Step::Freeze { ordinal, meanwhile } => {
                let (thaw, is_another) = (etcd.signal(ordinal, "SIGCONT"), meanwhile.ordinal() != ordinal);
                etcd.freeze(ordinal);
                let reply = meanwhile.send(etcd);
                // The monitor takes a frozen member for a live one.
                assert!(!(reply.ok() && is_another && size < 5), "two of {size} were stopped");
                assert!(thaw.run().ok() || !is_another);
            }
            Step::Edit { is_broken, meanwhile } => {
                let change = match is_broken {
                    true => {
                        json!({"spec": {"containers": [{"name": "etcd", "envFrom": [{"secretRef": {"name": "absent"}}]}]}})
                    }
                    false => json!({"metadata": {"annotations": {"edited": jiff::Timestamp::now()}}}),
                };
                etcd.kubectl(&format!("patch sts/etcd -p {}", json!({"spec": {"template": change}})))
                    .succeeds();
                disrupt(&[meanwhile]);
                if is_broken {
                    etcd.kubectl("rollout undo sts/etcd").succeeds();
                }
                etcd.kubectl_command("rollout status sts/etcd --timeout 100s").run_until_ok();
            }
            Step::Pause(span) => sleep(span),
            Step::Recover => etcd.wait_until_healthy(size),
        }
    }
    admitted
}
