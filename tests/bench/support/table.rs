//! The results, in Markdown. Each row is printed at once, and kept in a file that outlives a broken run.

use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use super::webhook::mebibytes;

const FILE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/bench.md");
const FAILED: &str = "**failed to measure**";

#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Mebibytes(f64),
    PerSecond(f64),
    Count(u32),
}

impl Figure {
    fn value(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Mebibytes(value) | Self::PerSecond(value) => value,
            Self::Count(count) => count.into(),
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Time(time) if time.as_secs() > 0 => write!(f, "{:.2} s", self.value()),
            Self::Time(_) => write!(f, "{:.1} ms", self.value() * 1000.0),
            Self::Mebibytes(size) => write!(f, "{} MiB", (size * 10.0).round() / 10.0),
            Self::PerSecond(rate) => write!(f, "{rate:.0}/s"),
            Self::Count(count) => write!(f, "{count}"),
        }
    }
}

/// The most that a figure or a ratio may be or, if the goal is the higher, the least.
pub struct Bar<T> {
    pub target: T,
    pub goal: T,
}

fn verdict(value: f64, target: f64, goal: f64) -> &'static str {
    let meets = |bar| if goal > target { value >= bar } else { value <= bar };
    if meets(goal) {
        "goal met"
    } else if meets(target) {
        "target met"
    } else {
        "**missed**"
    }
}

/// A row that is judged by its ratio to the baseline, if at all.
pub fn compared(measure: &str, [baseline, ours]: [Figure; 2], bar: Option<Bar<f64>>, samples: &str) {
    let ratio = ours.value() / baseline.value();
    let judged = match bar {
        Some(Bar { target, goal }) => format!("{target}x | {goal}x | {}", verdict(ratio, target, goal)),
        None => "| |".to_owned(),
    };
    emit(&format!("| {measure} | {baseline} | {ours} | {ratio:.2}x | {judged} | {samples} |"));
}

/// A row with no baseline.
pub fn absolute(measure: &str, ours: Figure, Bar { target, goal }: Bar<Figure>, samples: &str) {
    let verdict = verdict(ours.value(), target.value(), goal.value());
    emit(&format!("| {measure} | | {ours} | | {target} | {goal} | {verdict} | {samples} |"));
}

/// A row with no baseline and no target.
pub fn alone(measure: &str, ours: Figure, samples: &str) {
    emit(&format!("| {measure} | | {ours} | | | | | {samples} |"));
}

pub fn failed(name: &str) {
    emit(&format!("| `{name}` | | | | | | {FAILED} | |"));
}

pub fn begin() {
    fs::write(FILE, "").expect("the file of results is writable");
    emit(&format!("{}\n", hardware()));
    emit("| Measure | Baseline | Ours | Ratio | Target | Goal | Result | Samples |");
    emit("|---|--:|--:|--:|--:|--:|---|---|");
}

/// Prints the table again, in one piece. A missed target is a result, and no failure.
pub fn end() -> ExitCode {
    let table = fs::read_to_string(FILE).expect("the file of results is readable");
    eprintln!("bench: the results are in {FILE}");
    print!("\n{table}");
    if table.contains(FAILED) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn emit(line: &str) {
    println!("{line}");
    let file = File::options().create(true).append(true).open(FILE);
    file.and_then(|mut file| writeln!(file, "{line}")).expect("the file of results is writable");
}

fn hardware() -> String {
    let read = |name| fs::read_to_string(format!("/proc/{name}")).unwrap_or_default();
    let (cpus, load) = (read("cpuinfo"), read("loadavg"));
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    format!(
        "{} cores of {}, {:.0} GiB of memory, Linux {}. Load average at the start: {}.",
        std::thread::available_parallelism().map_or(1, usize::from),
        model.map_or(std::env::consts::ARCH, |(_, model)| model),
        mebibytes(&read("meminfo"), "MemTotal") / 1024.0,
        read("sys/kernel/osrelease").trim(),
        load.split(' ').next().unwrap_or_default(),
    )
}
