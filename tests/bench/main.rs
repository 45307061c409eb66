//! Measures both programs beside their baselines. Run it with `make bench`; `docs/benchmarks.md` has the method.
//!
//! It takes the loopback measures first, while no lab competes for the CPU. Then it runs itself again inside the lab.

mod measures;
mod support;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::{env, process};

use etcd_guard_tests::command::{BIN_VARIABLE, built, repository};
use etcd_guard_tests::lab::Etcd;
use etcd_guard_tests::lab::Lab;

use crate::measures::{audit, callers, deletes, fleet, floor, idle, large, leader, scale, status, unrelated};
use crate::support::table;

type Measure = (&'static str, fn(&Etcd));

const ON_LOOPBACK: [(&str, fn()); 2] = [("fleet", fleet::measure), ("audit", audit::measure)];
const IDLE: &str = "idle";

/// Each finds three healthy members, and leaves three. Those that disturb them most come last.
const WITH_ETCD: [Measure; 12] = [
    ("deletes-dry-run", deletes::dry_run),
    ("unrelated", unrelated::measure),
    ("status-healthy", status::healthy),
    ("callers", callers::measure),
    ("floor", floor::measure),
    ("deletes-real", deletes::real),
    ("status-hung", status::hung),
    ("leader", leader::measure),
    ("scale", scale::measure),
    ("large-save", large::save),
    ("large-restore", large::restore),
    ("large-join", large::join),
];

fn main() -> ExitCode {
    if env::var_os(BIN_VARIABLE).is_none() {
        eprintln!("Skipping the benchmarks. To run them: make bench");
        return ExitCode::SUCCESS;
    }
    let names: Vec<_> = ON_LOOPBACK
        .map(|(name, _)| name)
        .into_iter()
        .chain([IDLE])
        .chain(WITH_ETCD.map(|(name, _)| name))
        .collect();
    let words: Vec<_> = env::args().skip(1).collect();
    if let Some(word) = words.iter().find(|word| !names.iter().any(|name| name.contains(*word))) {
        eprintln!("No measure has {word:?} in its name. Choose from: {}", names.join(" "));
        return ExitCode::from(2);
    }
    let is_chosen = |name: &&str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let chosen: Vec<_> = names.into_iter().filter(is_chosen).collect();
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    if env::var_os("LAB_INSIDE").is_some() {
        measure_on_the_lab(&chosen);
        return ExitCode::SUCCESS;
    }
    // A missing program should show now, and not once the lab is up.
    drop(["kubectl-etcd", "etcd-guard"].map(built));
    table::begin();
    let on_loopback: Vec<_> = ON_LOOPBACK.into_iter().filter(|(name, _)| chosen.contains(name)).collect();
    on_loopback.iter().for_each(|(name, measure)| attempt(name, measure));
    if chosen.len() > on_loopback.len() {
        attempt("lab", || enter_the_lab(&words));
    }
    table::end()
}

fn enter_the_lab(words: &[String]) {
    let scripts = repository().join("tests/lab");
    let status = process::Command::new(scripts.join("with-lab"))
        .arg(scripts.join("lab"))
        .arg("inside")
        .arg(env::current_exe().expect("the running program has a path"))
        .args(words)
        .status()
        .expect("with-lab starts");
    assert!(status.success(), "with-lab ended with {status}");
}

fn measure_on_the_lab(chosen: &[&str]) {
    if chosen.contains(&IDLE) {
        attempt(IDLE, idle::measure);
    }
    let mut waiting = WITH_ETCD.into_iter().filter(|(name, _)| chosen.contains(name));
    // The measures share one etcd. One that fails may leave it in any state, so the next gets a new one.
    while let Some(mut current) = waiting.next() {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let lab = Lab::exclusive(&format!("bench-{}", current.0));
            let etcd = Etcd::start(&lab);
            loop {
                announce(current.0);
                current.1(&etcd);
                let Some(next) = waiting.next() else { break };
                current = next;
            }
        }));
        if outcome.is_err() {
            table::failed(current.0);
        }
    }
}

fn attempt(name: &str, measure: impl FnOnce()) {
    announce(name);
    if catch_unwind(AssertUnwindSafe(measure)).is_err() {
        table::failed(name);
    }
}

fn announce(name: &str) {
    eprintln!("bench: {:.0} {name}", jiff::Timestamp::now());
}
