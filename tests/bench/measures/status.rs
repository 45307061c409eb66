//! `status`, against etcdctl in a member's Pod.

use etcd_guard_tests::cleanup::Finally;
use etcd_guard_tests::command::{Command, Output};
use etcd_guard_tests::lab::Etcd;
use etcd_guard_tests::statefulset::EtcdStatefulSet;

use crate::support::sampling::{Side, interleave, percentile, run_timed, spread};
use crate::support::table::{self, Bar};
use crate::support::{bare_kubectl, setting};

const PAIRS: usize = 15;
const HUNG: u8 = 2;
const MEMBER_UNHEALTHY: i32 = 4;

pub fn healthy(etcd: &Etcd) {
    let sample = |side, _| status(etcd, side).succeeds().says("etcd-2").took;
    // kubectl fills its discovery cache.
    interleave(1, sample);
    let times = interleave(PAIRS, sample);
    let bar = Bar { target: 1.0, goal: 0.6 };
    table::compared("`status`, healthy", percentile(&times, 50), Some(bar), &spread(&times));

    let alone = Command::plugin().args(["status", "sts/etcd", "-n", &etcd.lab.namespace]);
    let times = interleave(PAIRS, |side, turn| match side {
        Side::Baseline => sample(side, turn),
        Side::Ours => run_timed(alone.clone()).succeeds().says("etcd-2").took,
    });
    table::compared(
        "`status`, healthy, run as `kubectl-etcd`",
        percentile(&times, 50),
        Some(Bar { target: 0.8, goal: 0.4 }),
        &spread(&times),
    );
}

pub fn hung(etcd: &Etcd) {
    // A hung leader would put an election into the first sample alone.
    etcd.make_leader("etcd-0");
    let resume = etcd.signal(HUNG, "SIGCONT");
    let thaw = Finally(|| drop(resume.clone().run()));
    etcd.freeze(HUNG);

    let times = interleave(setting("BENCH_SAMPLES", 3), |side, _| {
        let output = status(etcd, side);
        match side {
            Side::Baseline => output.fails().says("Failed to get the status of endpoint"),
            Side::Ours => output.exits(MEMBER_UNHEALTHY),
        };
        output.says(&etcd.pod_name(HUNG)).took
    });
    let bar = Bar { target: 0.5, goal: 0.2 };
    table::compared("`status`, one member hung", percentile(&times, 50), Some(bar), &spread(&times));

    drop(thaw);
    etcd.wait_until_healthy(3);
}

fn status(etcd: &Etcd, side: Side) -> Output {
    run_timed(match side {
        Side::Baseline => bare_kubectl(etcd.lab, "exec etcd-0").line("-- etcdctl endpoint status --cluster"),
        Side::Ours => bare_kubectl(etcd.lab, "etcd status sts/etcd"),
    })
}
