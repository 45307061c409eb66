//! Saving, restoring and joining an etcd that holds gigabytes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use etcd_guard_tests::command::{Command, repository};
use etcd_guard_tests::direct::{ask, endpoint};
use etcd_guard_tests::lab::Etcd;
use etcd_guard_tests::prelude::*;
use etcd_guard_tests::runtime::RUNTIME;

use crate::support::sampling::{Side, interleave, percentile, run_measured, spread};
use crate::support::table::{self, Bar, Figure};
use crate::support::{bare_kubectl, setting};

const GB: i64 = 1_000_000_000;
const MEMORY: Bar<Figure> = Bar { target: Figure::Mebibytes(64.0), goal: Figure::Mebibytes(32.0) };

pub fn save(etcd: &Etcd) {
    fill(etcd, GB);
    let mut peak = 0.0;
    let times = interleave(setting("BENCH_SAMPLES", 3), |side, _| {
        let directory = tempfile::tempdir().expect("a directory");
        let file = directory.path().join("snapshot.db");
        match side {
            Side::Baseline => {
                let started = Instant::now();
                let mut forward = bare_kubectl(etcd.lab, "port-forward etcd-1 23799:2379").spawn();
                forward.wait_until_it_says("Forwarding");
                run(
                    Command::new("etcdctl").line("--endpoints 127.0.0.1:23799 snapshot save").arg(file),
                    &mut 0.0,
                );
                started.elapsed()
            }
            Side::Ours => run(plugin(etcd, "snapshot save sts/etcd --from etcd-1").arg(file), &mut peak),
        }
    });
    table::compared(
        "`snapshot save` of 1 GB",
        percentile(&times, 50),
        Some(Bar { target: 1.1, goal: 0.9 }),
        &spread(&times),
    );
    table::absolute("Its peak memory", Figure::Mebibytes(peak), MEMORY, "the largest");
}

pub fn restore(etcd: &Etcd) {
    fill(etcd, GB);
    let (directory, keys, mut peak) =
        (tempfile::tempdir().expect("a directory"), etcd.count(0, "large/"), 0.0);
    let [file, undo] = ["snapshot.db", "undo.db"].map(|name| directory.path().join(name));
    run(plugin(etcd, "snapshot save sts/etcd").arg(&file), &mut 0.0);
    let outages = interleave(setting("BENCH_SAMPLES", 2), |side, _| {
        let outage = outage(etcd, || match side {
            Side::Baseline => run(
                Command::new(repository().join("tests/bench/restore"))
                    .arg(&etcd.lab.namespace)
                    .args([&file, &undo]),
                &mut 0.0,
            ),
            Side::Ours => run(
                plugin(etcd, "restore sts/etcd --delete-data --yes").arg(&file).arg("--backup").arg(&undo),
                &mut peak,
            ),
        });
        etcd.wait_until_healthy(3);
        assert_eq!([0, 1, 2].map(|ordinal| etcd.count(ordinal, "large/")), [keys; 3]);
        std::fs::remove_file(&undo).expect("it has saved an undo file");
        outage
    });
    table::compared(
        "Outage of a `restore` of 1 GB",
        percentile(&outages, 50),
        Some(Bar { target: 1.0, goal: 0.8 }),
        &spread(&outages),
    );
    table::absolute("Its peak memory", Figure::Mebibytes(peak), MEMORY, "the largest");
}

pub fn join(etcd: &Etcd) {
    fill(etcd, 2 * GB + GB / 4);
    let took = run(plugin(etcd, "scale sts/etcd --replicas 4 --yes --delete-data"), &mut 0.0);
    etcd.assert_voters(4);
    let status = etcd.call(3, |mut etcd| async move { etcd.status().await });
    assert!(status.db_size() > 2 << 30 && status.errors().is_empty(), "{status:?}");
    etcd.write("after/", 1);
    table::alone("A join beyond the default quota, at 2.25 GB, with no alarm", Figure::Time(took), "1");
    crate::support::members::reset(etcd);
}

fn plugin(etcd: &Etcd, line: &str) -> Command {
    Command::plugin().line(line).args(["-n", &etcd.lab.namespace])
}

fn run(command: Command, peak: &mut f64) -> Duration {
    run_measured(command, peak).took
}

fn fill(etcd: &Etcd, size: i64) {
    etcd.kubectl("set env sts/etcd ETCD_QUOTA_BACKEND_BYTES=8000000000").succeeds();
    etcd.kubectl("rollout status sts/etcd --timeout 150s").succeeds();
    etcd.wait_until_healthy(3);
    for key in etcd.count(0, "large/")..size / 1_000_000 {
        etcd.call(0, |mut etcd| async move {
            etcd.put(format!("large/{key}"), vec![b'x'; 1_000_000], None).await
        });
    }
}

/// The longest time for which no Pod serves a read, until one does after `work`.
fn outage(etcd: &Etcd, work: impl FnOnce() -> Duration) -> Duration {
    let has_ended = AtomicBool::new(false);
    let serves = || {
        etcd.pods().iter().filter_map(endpoint).any(|endpoint| {
            let read = ask(endpoint, |mut etcd| async move { etcd.get("layout", None).await });
            matches!(
                RUNTIME.block_on(async { tokio::time::timeout(Duration::from_millis(300), read).await }),
                Ok(Ok(_))
            )
        })
    };
    std::thread::scope(|scope| {
        let watch = scope.spawn(|| {
            let (started, mut last, mut longest) = (Instant::now(), Instant::now(), Duration::ZERO);
            while started.elapsed() < Duration::from_secs(900) {
                let is_last = has_ended.load(Ordering::Relaxed);
                if serves() {
                    longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed());
                    if is_last {
                        return longest;
                    }
                }
                sleep(Duration::from_millis(200));
            }
            panic!("it does not serve again");
        });
        work();
        has_ended.store(true, Ordering::Relaxed);
        watch.join().expect("etcd serves again")
    })
}
