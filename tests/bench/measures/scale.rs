//! Growing from three members to five, against a script of the same steps.

use std::time::Duration;

use etcd_guard_tests::command::{Command, repository};
use etcd_guard_tests::lab::Etcd;
use etcd_guard_tests::statefulset::EtcdStatefulSet;

use crate::support::members::reset;
use crate::support::sampling::{Side, interleave, percentile, run_timed, spread};
use crate::support::table::{self, Bar};
use crate::support::{bare_kubectl, setting};

/// etcd adds no member until its voters have been connected for this long, and shows that nowhere.
const HEALTH_INTERVAL: Duration = Duration::from_secs(5);

pub fn measure(etcd: &Etcd) {
    etcd.make_leader("etcd-0");
    std::thread::sleep(HEALTH_INTERVAL);
    let (spec, founders) = (etcd.spec_without_replicas(), etcd.incarnations(0..3));

    let times = interleave(setting("BENCH_SAMPLES", 2), |side, _| {
        let grown = run_timed(match side {
            Side::Baseline => Command::new(repository().join("tests/bench/join")).arg(&etcd.lab.namespace),
            Side::Ours => bare_kubectl(etcd.lab, "etcd scale sts/etcd --replicas 5 --yes"),
        });
        grown.succeeds();
        etcd.assert_voters(5);
        assert_eq!(etcd.incarnations(0..3), founders, "{side:?} restarted a member");
        assert_eq!(etcd.spec_without_replicas(), spec, "{side:?} left the template changed");
        reset(etcd);
        grown.took
    });
    let bar = Bar { target: 1.6, goal: 1.0 };
    table::compared("`scale` from 3 to 5", percentile(&times, 50), Some(bar), &spread(&times));
}
