//! How often the API server calls the webhook about Pods that have nothing to do with etcd.

use etcd_guard_tests::lab::Etcd;
use serde_json::json;

use crate::support::pods::{GUARDED, Pods, UNGUARDED, idle_spec};
use crate::support::sampling::Side;
use crate::support::table::{self, Bar, Figure};
use crate::support::webhook::Reviews;

const DRY_RUNS: usize = 50;
const UNRELATED: [&str; 2] = [UNGUARDED, "web-0"];

pub fn measure(etcd: &Etcd) {
    let (lab, labels) = (etcd.lab, json!({"app": "web"}));
    let set = json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": "web"},
        "spec": {
            "serviceName": "web",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": idle_spec()},
        },
    });
    lab.kubectl_command("create -f -").stdin(set.to_string()).run().succeeds();
    let pods = Pods::prepare(lab);
    pods.wait_until_running("web-0");

    let before = Reviews::on_the_lab(&pods.api);
    for name in UNRELATED.repeat(DRY_RUNS) {
        let reply = pods.dry_run_delete(name);
        assert!(reply.ok(), "{reply:?}");
    }
    // This waits until they are gone, so the kubelet's own deletes are counted too.
    lab.kubectl(&format!("delete pod {}", UNRELATED.join(" "))).succeeds();
    let after = Reviews::on_the_lab(&pods.api);

    pods.time_delete(Side::Ours, GUARDED).expect("the delete is admitted");
    assert!(Reviews::on_the_lab(&pods.api).all > after.all, "the count misses even a guarded Pod");

    table::absolute(
        "Webhook calls for deletes of unrelated Pods",
        Figure::Count((after - before).all),
        Bar { target: Figure::Count(0), goal: Figure::Count(0) },
        &format!("{} deletes", UNRELATED.len() * (DRY_RUNS + 1)),
    );
    lab.kubectl("delete sts/web --cascade=foreground").succeeds();
}
