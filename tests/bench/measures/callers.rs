//! Deletes from many callers at once.

use std::thread;
use std::time::{Duration, Instant};

use etcd_guard_tests::lab::Etcd;

use crate::support::pods::{GUARDED, Pods};
use crate::support::sampling::{Side, interleave, percentile};
use crate::support::table::{self, Bar, Figure};
use crate::support::webhook::Reviews;

const CALLERS: usize = 50;
const BURSTS: usize = 2;
const BURST: Duration = Duration::from_secs(4);
/// Each caller's first request also opens connections: its own, and the webhook's to the API server.
const WARM_UP: Duration = Duration::from_secs(1);

pub struct Burst {
    admitted: Vec<Duration>,
    refused: usize,
    took: Duration,
}

impl Burst {
    pub fn rate(&self) -> Figure {
        Figure::PerSecond(self.admitted.len() as f64 / self.took.as_secs_f64())
    }
}

pub fn measure(etcd: &Etcd) {
    let pods = Pods::prepare(etcd.lab);
    burst(&pods, Side::Ours, GUARDED, WARM_UP);

    let before = Reviews::on_the_lab(&pods.api);
    let sides = bursts(&pods, GUARDED);
    let reviews = Reviews::on_the_lab(&pods.api) - before;

    let [baseline, ours] = &sides;
    assert!(reviews.admitted as usize >= ours.admitted.len(), "some deletes passed unjudged: {reviews:?}");
    // Under overload these are results, and no reason to discard the rest.
    let samples = format!(
        "{} and {}; refused: {} and {}; blind: {}",
        baseline.admitted.len(),
        ours.admitted.len(),
        baseline.refused,
        ours.refused,
        reviews.blind,
    );
    let rates = sides.each_ref().map(Burst::rate);
    let times = sides.map(|side| side.admitted);
    let measure = format!("Dry-run delete with {CALLERS} concurrent callers");
    table::compared(&format!("{measure}, p50"), percentile(&times, 50), None, &samples);
    table::compared(&format!("{measure}, p99"), percentile(&times, 99), None, &samples);
    table::compared(&format!("{measure}, throughput"), rates, Some(Bar { target: 0.5, goal: 0.8 }), &samples);
}

/// The sum of each side's bursts.
pub fn bursts(pods: &Pods, ours: &str) -> [Burst; 2] {
    interleave(BURSTS, |side, _| burst(pods, side, ours, BURST)).map(|bursts| Burst {
        refused: bursts.iter().map(|burst| burst.refused).sum(),
        took: bursts.iter().map(|burst| burst.took).sum(),
        admitted: bursts.into_iter().flat_map(|burst| burst.admitted).collect(),
    })
}

/// Each caller sends its next request as soon as it has an answer.
fn burst(pods: &Pods, side: Side, ours: &str, length: Duration) -> Burst {
    let started = Instant::now();
    let call = || (started.elapsed() < length).then(|| pods.time_delete(side, ours).ok());
    let answers: Vec<_> = thread::scope(|scope| {
        let callers = [(); CALLERS].map(|()| scope.spawn(|| std::iter::from_fn(call).collect::<Vec<_>>()));
        callers.into_iter().flat_map(|caller| caller.join().expect("every caller finishes")).collect()
    });
    let admitted: Vec<_> = answers.iter().flatten().copied().collect();
    Burst { refused: answers.len() - admitted.len(), admitted, took: started.elapsed() }
}
