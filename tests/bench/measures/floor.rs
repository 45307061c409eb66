//! What a delete costs when the webhook answers at once, which no cheaper review could improve on.

use etcd_guard_tests::lab::Etcd;

use super::callers::{Burst, bursts};
use crate::support::pods::{LOOKALIKE, Pods};
use crate::support::sampling::{interleave, percentile};
use crate::support::table;
use crate::support::webhook::Reviews;

const PAIRS: u32 = 300;

pub fn measure(etcd: &Etcd) {
    let pods = Pods::prepare(etcd.lab);
    pods.add_lookalike(etcd.lab);

    let before = Reviews::on_the_lab(&pods.api);
    let times =
        interleave(PAIRS as usize, |side, _| pods.time_delete(side, LOOKALIKE).expect("it is admitted"));
    let reviews = Reviews::on_the_lab(&pods.api) - before;
    assert!(reviews.all >= PAIRS && reviews.admitted == 0, "each must be sent, and none judged: {reviews:?}");

    let measure = "Dry-run delete that the webhook answers with no read";
    table::compared(&format!("{measure}, p50"), percentile(&times, 50), None, &format!("{PAIRS} each"));
    let rates = bursts(&pods, LOOKALIKE).each_ref().map(Burst::rate);
    table::compared("The same with 50 concurrent callers, throughput", rates, None, "2 bursts each");
}
