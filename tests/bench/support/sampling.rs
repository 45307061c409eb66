//! Taking samples of a baseline and of ours under the same conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

use etcd_guard_tests::command::{Command, Output};
use etcd_guard_tests::wait::PATIENCE;

use super::table::Figure;
use super::webhook::mebibytes;

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Baseline,
    Ours,
}

/// The baseline's samples, then ours. The two take turns to go first, so that a drift favours neither.
pub fn interleave<T>(pairs: usize, mut sample: impl FnMut(Side, usize) -> T) -> [Vec<T>; 2] {
    let mut samples = [Vec::new(), Vec::new()];
    for pair in 0..pairs {
        let order = if pair % 2 == 0 { [Side::Baseline, Side::Ours] } else { [Side::Ours, Side::Baseline] };
        for side in order {
            samples[side as usize].push(sample(side, pair));
        }
    }
    samples
}

/// Of each side. It interpolates, so the median of two samples is their mean.
pub fn percentile(sides: &[Vec<Duration>; 2], percent: u8) -> [Figure; 2] {
    sides.clone().map(|mut samples| {
        samples.sort();
        let last = samples.len().checked_sub(1).expect("a sample");
        let rank = last as f64 * f64::from(percent) / 100.0;
        let (below, above) = (samples[rank.floor() as usize], samples[rank.ceil() as usize]);
        Figure::Time(below + (above - below).mul_f64(rank.fract()))
    })
}

/// The count and the range, for a row with few samples.
pub fn spread(sides: &[Vec<Duration>; 2]) -> String {
    let ([baseline_least, our_least], [baseline_most, our_most]) =
        (percentile(sides, 0), percentile(sides, 100));
    format!("{} each: {baseline_least} to {baseline_most}, and {our_least} to {our_most}", sides[0].len())
}

/// Like `Command::run`, but it sees the end within a millisecond.
#[track_caller]
pub fn run_timed(command: Command) -> Output {
    let started = std::time::Instant::now();
    let mut running = command.spawn();
    while !running.has_ended() {
        assert!(started.elapsed() < PATIENCE, "out of time: {:?}", running.output());
        sleep(Duration::from_millis(1));
    }
    Output { took: started.elapsed(), ..running.output() }
}

/// Raises `peak` to the most memory that it had, in MiB.
pub fn run_measured(command: Command, peak: &mut f64) -> Output {
    let (started, mut running) = (Instant::now(), command.spawn());
    while !running.has_ended() {
        assert!(started.elapsed() < Duration::from_secs(900), "out of time: {:?}", running.output());
        let status = std::fs::read_to_string(format!("/proc/{}/status", running.id())).unwrap_or_default();
        if status.contains("VmHWM") {
            *peak = peak.max(mebibytes(&status, "VmHWM"));
        }
        sleep(Duration::from_millis(20));
    }
    running.output().succeeds().clone()
}
