//! What the webhook adds to a delete, for one caller.

use std::thread::sleep;
use std::time::Duration;

use etcd_guard_tests::lab::Etcd;
use etcd_guard_tests::prelude::*;

use crate::support::pods::{GUARDED, Pods, UNGUARDED};
use crate::support::sampling::{Side, interleave, percentile, spread};
use crate::support::table::{self, Bar};
use crate::support::webhook::Reviews;

const WARM_UP: usize = 20;
const PAIRS: usize = 300;
const REAL_PAIRS: usize = 15;
/// For the kubelet and the controllers to be done with the Pod before.
const QUIET: Duration = Duration::from_secs(2);

pub fn dry_run(etcd: &Etcd) {
    let pods = Pods::prepare(etcd.lab);
    interleave(WARM_UP, |side, _| pods.time_delete(side, GUARDED));

    let before = Reviews::on_the_lab(&pods.api);
    let times = interleave(PAIRS, |side, _| pods.time_delete(side, GUARDED).expect("the delete is admitted"));
    (Reviews::on_the_lab(&pods.api) - before).assert_all_admitted_live(PAIRS);

    let (bar, samples) = (Bar { target: 3.0, goal: 1.5 }, format!("{PAIRS} each"));
    table::compared("Dry-run delete of a guarded Pod, p50", percentile(&times, 50), Some(bar), &samples);
    table::compared("Dry-run delete of a guarded Pod, p99", percentile(&times, 99), None, &samples);
}

pub fn real(etcd: &Etcd) {
    // A leader's restart would add an election to the wait between samples.
    etcd.make_leader("etcd-1");
    let pods = Pods::prepare(etcd.lab);
    let before = Reviews::on_the_lab(&pods.api);
    let times = interleave(REAL_PAIRS, |side, _| {
        let name = match side {
            Side::Baseline => UNGUARDED,
            Side::Ours => GUARDED,
        };
        let uid = || etcd.find(&format!("pods/{name}")).map(|mut pod| pod["metadata"]["uid"].take());
        let old = uid();
        sleep(QUIET);
        let took = pods.time(name, "").expect("the delete is admitted");
        eventually("the Pod has gone", || uid() != old);
        Pods::prepare(etcd.lab);
        etcd.wait_until_healthy(3);
        took
    });
    (Reviews::on_the_lab(&pods.api) - before).assert_all_admitted_live(REAL_PAIRS);
    let bar = Bar { target: 3.0, goal: 2.0 };
    table::compared("Real delete of a guarded Pod, p50", percentile(&times, 50), Some(bar), &spread(&times));
}
