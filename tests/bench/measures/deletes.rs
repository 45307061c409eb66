//! What the webhook adds to a delete, for one caller.

use etcd_guard_tests::lab::Etcd;

use crate::support::pods::Pods;
use crate::support::sampling::{interleave, percentile};
use crate::support::table::{self, Bar};
use crate::support::webhook::Reviews;

const WARM_UP: usize = 20;
const PAIRS: usize = 300;

pub fn measure(etcd: &Etcd) {
    let pods = Pods::prepare(etcd.lab);
    interleave(WARM_UP, |side, _| pods.time_delete(side));

    let before = Reviews::on_the_lab(&pods.api);
    let times = interleave(PAIRS, |side, _| pods.time_delete(side).expect("the delete is admitted"));
    (Reviews::on_the_lab(&pods.api) - before).assert_all_admitted_live(PAIRS);

    let (bar, samples) = (Bar { target: 4.0, goal: 2.0 }, format!("{PAIRS} each"));
    table::compared("Dry-run delete of a guarded Pod, p50", percentile(&times, 50), Some(bar), &samples);
    table::compared("Dry-run delete of a guarded Pod, p99", percentile(&times, 99), None, &samples);
}
