//! The memory of a webhook that has just started.

use etcd_guard_tests::api::Api;
use etcd_guard_tests::lab::{install_guard, kubectl};

use crate::support::table::{self, Bar, Figure};
use crate::support::webhook::{Reviews, mebibytes, replicas};

/// Installing the chart tries the webhook out with about this many reviews at most.
const FRESH: u32 = 20;

pub fn measure() {
    let api = Api::from_kubeconfig();
    if Reviews::on_the_lab(&api).all > FRESH {
        kubectl("-n etcd-guard delete pods --all").run().succeeds();
        install_guard("").run().succeeds();
    }
    let resident = |pod: &String| {
        let status = kubectl(&format!("-n etcd-guard exec {pod} -- cat /proc/1/status")).run();
        mebibytes(&status.succeeds().says("Name:\tetcd-guard").stdout, "VmRSS")
    };
    let sizes: Vec<_> = replicas(&api).iter().map(resident).collect();
    table::absolute(
        "Webhook memory, idle",
        Figure::Mebibytes(sizes.iter().copied().fold(0.0, f64::max)),
        Bar { target: Figure::Mebibytes(20.0), goal: Figure::Mebibytes(12.0) },
        &format!("the largest of {} replicas", sizes.len()),
    );
}
