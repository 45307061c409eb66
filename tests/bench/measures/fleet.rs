//! The webhook's latency and memory with thousands of StatefulSets to guard, on the loopback level.

use std::sync::Arc;
use std::time::{Duration, Instant};

use etcd_guard_tests::api::Reply;
use etcd_guard_tests::lab::script;
use etcd_guard_tests::loopback::{Hosts, Level, Replica, Sandbox};
use etcd_guard_tests::messages::{BLIND, ONE_OF_THREE};
use serde_json::{Value, json};

use crate::support::population::{in_parallel, populate};
use crate::support::sampling::{Side, interleave, percentile};
use crate::support::setting;
use crate::support::table::{self, Bar, Figure};
use crate::support::webhook::{Reviews, mebibytes};

/// One Kubernetes, with a webhook of its own.
struct Fleet {
    level: Arc<Level>,
    /// The Pods of each StatefulSet that is reviewed.
    sets: Vec<Vec<Value>>,
}

pub fn measure() {
    let many = setting("BENCH_SETS", 10_000);
    let (reviewed, few) = (many.div_ceil(10), many.div_ceil(100));
    let caveat = if script("running").run().ok() { "; a lab was running" } else { "" };

    let levels = [Level::inert(), Level::inert()];
    let hosts = Hosts::without_tls(Sandbox::on(levels[0].clone()), 3);
    let members = [0, 1, 2].map(|ordinal| hosts.address(ordinal));
    let [small, large] = [(&levels[0], few), (&levels[1], many)].map(|(level, sets)| {
        eprintln!("bench: making {sets} StatefulSets");
        let mut sets = populate(level.api(), sets, reviewed, &members);
        sets.truncate(reviewed);
        Fleet { level: level.clone(), sets }
    });

    eprintln!("bench: reviewing a delete in each");
    small.warm_up();
    large.warm_up();

    eprintln!("bench: timing the reviews");
    let before = [small.reviews(), large.reviews()];
    let times = interleave(reviewed, |side, turn| match side {
        Side::Baseline => small.admit(&small.sets[turn % few][0], true),
        Side::Ours => large.admit(&large.sets[turn][0], true),
    });
    (small.reviews() - before[0]).assert_all_admitted_live(reviewed);
    (large.reviews() - before[1]).assert_all_admitted_live(reviewed);

    let (latency, samples) = (
        format!("Review latency at {many} guarded StatefulSets against {few}"),
        format!("{reviewed} each{caveat}"),
    );
    let bar = Bar { target: 1.2, goal: 1.0 };
    table::compared(&format!("{latency}, p50"), percentile(&times, 50), Some(bar), &samples);
    table::compared(&format!("{latency}, p99"), percentile(&times, 99), None, &samples);

    let status = std::fs::read_to_string(format!("/proc/{}/status", large.webhook().process_id()));
    let status = status.expect("the webhook runs");
    let [resident, peak] = ["VmRSS", "VmHWM"].map(|field| Figure::Mebibytes(mebibytes(&status, field)));
    table::absolute(
        &format!("Webhook memory after reviews across {reviewed} StatefulSets"),
        resident,
        Bar { target: Figure::Mebibytes(64.0), goal: Figure::Mebibytes(32.0) },
        &format!("1, after {} reviews; peak {peak}", large.reviews().all),
    );
}

impl Fleet {
    /// Gives each StatefulSet a ledger, and shows that it is guarded: with one member reserved, a second may not go.
    fn warm_up(&self) {
        in_parallel(self.sets.iter(), |pods| {
            self.admit(&pods[0], false);
            let (second, _) = self.review_delete(&pods[1], true);
            assert!(second.text.contains(ONE_OF_THREE) && !second.text.contains(BLIND), "{second:?}");
        });
    }

    #[track_caller]
    fn admit(&self, pod: &Value, dry_run: bool) -> Duration {
        let (reply, took) = self.review_delete(pod, dry_run);
        assert!(reply.json()["response"]["allowed"] == true && !reply.text.contains(BLIND), "{reply:?}");
        took
    }

    /// Asks the webhook directly. The API server's share of a delete would pull the ratio toward 1.
    fn review_delete(&self, pod: &Value, dry_run: bool) -> (Reply, Duration) {
        let request = json!({
            "uid": pod["metadata"]["uid"],
            "kind": {"group": "", "version": "v1", "kind": "Pod"},
            "resource": {"group": "", "version": "v1", "resource": "pods"},
            "name": pod["metadata"]["name"],
            "namespace": pod["metadata"]["namespace"],
            "operation": "DELETE",
            "userInfo": {"username": "bench"},
            "oldObject": pod,
            "dryRun": dry_run,
        });
        let review =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let (webhook, body) = (self.webhook(), review.to_string());
        let started = Instant::now();
        (webhook.reviews.send("POST", "/validate", body), started.elapsed())
    }

    fn reviews(&self) -> Reviews {
        Reviews::count(&self.webhook().admin.send("GET", "/metrics", "").text)
    }

    fn webhook(&self) -> &Replica {
        &self.level.guard().replicas[0]
    }
}
