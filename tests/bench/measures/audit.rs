//! `list -A` over many etcds, some of them hung, on the loopback level.

use std::net::TcpListener;
use std::sync::Arc;

use etcd_guard_tests::command::Command;
use etcd_guard_tests::loopback::{Hosts, Level, Sandbox};
use serde_json::json;

use crate::support::population::populate;
use crate::support::sampling::{Side, interleave, percentile, run_measured, spread};
use crate::support::setting;
use crate::support::table::{self, Bar, Figure};

const FEW: usize = 20;
const MANY: usize = 200;
const HUNG: usize = 10;

pub fn measure() {
    let levels = [Level::forwarding(), Level::forwarding()];
    let hosts = Hosts::without_tls(Sandbox::on(levels[0].clone()), 3);
    let members = [0, 1, 2].map(|ordinal| hosts.address(ordinal));
    let _silent = TcpListener::bind((hosts.address(3), 2379)).expect("a free address");
    levels.iter().for_each(add_nodes);
    populate(levels[0].api(), FEW, FEW, &members);
    let hung =
        json!({"status": {"podIP": hosts.address(3), "podIPs": [{"ip": hosts.address(3)}]}}).to_string();
    for pod in populate(levels[1].api(), MANY, MANY, &members).iter().step_by(MANY / HUNG).flatten() {
        let [namespace, name] =
            ["namespace", "name"].map(|field| pod["metadata"][field].as_str().expect("a name"));
        assert!(
            levels[1]
                .api()
                .send("PATCH", &format!("/api/v1/namespaces/{namespace}/pods/{name}/status"), hung.as_str())
                .ok()
        );
    }

    let mut peak = 0.0;
    let times = interleave(setting("BENCH_SAMPLES", 3), |side, _| {
        let (level, expected) = match side {
            Side::Baseline => (&levels[0], (FEW, 0)),
            Side::Ours => (&levels[1], (MANY - HUNG, HUNG)),
        };
        let output = run_measured(level.aim(Command::plugin()).line("list -A -o json"), &mut peak);
        let items = output.json()["items"].take();
        let count = |condition| {
            items.as_array().into_iter().flatten().filter(|it| it["condition"] == condition).count()
        };
        assert_eq!((count("healthy"), count("unknown")), expected);
        output.took
    });
    let name = format!("`list -A` over {MANY} etcds, {HUNG} of them hung, against {FEW} healthy ones");
    let [Figure::Time(few), Figure::Time(many)] = percentile(&times, 50) else {
        unreachable!("these are times")
    };
    table::compared(&name, [Figure::Time(few), Figure::Time(many)], None, &spread(&times));
    let seconds = |seconds| Figure::Time(std::time::Duration::from_secs(seconds));
    table::absolute(
        "The difference",
        Figure::Time(many.saturating_sub(few)),
        Bar { target: seconds(10), goal: seconds(5) },
        "of the medians",
    );
    let bar = Bar { target: Figure::Mebibytes(96.0), goal: Figure::Mebibytes(48.0) };
    table::absolute("Its peak memory", Figure::Mebibytes(peak), bar, "the largest");
}

/// Those that the Pods name, with the level's kubelet behind them.
fn add_nodes(level: &Arc<Level>) {
    let sandbox = Sandbox::on(level.clone());
    let status = sandbox.add_node(0)["status"].take();
    for ordinal in 0..3 {
        let node = json!({"metadata": {"name": format!("node-{ordinal}")}, "status": status});
        assert!(level.api().send("POST", "/api/v1/nodes", node.to_string()).ok());
    }
}
